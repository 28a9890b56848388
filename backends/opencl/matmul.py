"""The product of two tensors, on the convolution's kernel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from graphdsl.nodes import MatMul, Node, Tensor, Window

from ..function import require
from ..views import Order, View, row_major
from .convolution import is_in_fragments, product_definitions
from .costs import ranked_tiles
from .kernel import FUNCTIONS, HALF, FloatFunction, Kernel, attach
from .limits import Limits
from .source import Argument
from .tiles import Product
from .warpgroups import build_tile

_FEW_ROWS = 16


@FUNCTIONS.register(MatMul)
class MatMulFunction(FloatFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        a, b = inputs
        require(min(a.info.rank, b.info.rank) > 1, "an operand is a vector")
        require(b.value is None or b.info.rank > 2, "constant weights are packed beforehand")
        # The tensor cores would round an operand that was promised float32 arithmetic.
        in_halves = device.half or a.dtype == b.dtype == HALF
        self.tensor_cores = device.ptx and in_halves and outputs[0].shape[-2] > _FEW_ROWS

    def reads(self, index: int, view: View) -> bool:
        """Any strides work, but gathering an operand for many tiles costs more than one copy."""
        return view.is_contiguous(self.input_order(index, view)[-1]) or self.outputs[0].shape[-1 - index] <= _FEW_ROWS

    def input_order(self, index: int, view: View) -> Order:
        """The tensor cores take both operands along the depth."""
        *planes, row, column = range(len(view.shape))
        return (*planes, column, row) if index and self.tensor_cores else (*planes, row, column)

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return wanted.order if wanted and wanted.is_contiguous(-1) else row_major(self.outputs[0].info.rank)

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        *planes, row, column = range(len(output.shape))
        a, b = (view.broadcast((*output.shape[:-2], *view.shape[-2:])) for view in inputs)
        groups = [axis for axis in planes if b.strides[axis]]
        rows = [*(axis for axis in planes if axis not in groups), row]
        x = Argument("x", a, [[], rows, [], groups, [column]])
        weights = Argument("weights", b, [groups, [column], [row]] if self.tensor_cores else [groups, [row], [column]])
        y = Argument("y", output, [rows, groups, [column]])

        count, pixels = (math.prod(output.shape[axis] for axis in axes) for axes in (groups, rows))
        plain, plain_weights = (is_in_fragments(operand, self.tensor_cores) for operand in (x, weights))
        asynchronous = self.device.ptx and plain and plain_weights
        product = Product(count, pixels, output.shape[-1], a.shape[-1], 1, self.tensor_cores, asynchronous)
        window = Window.over((pixels, 1), 1, 1, 0, 1)
        definitions = product_definitions(product, window, plain, plain_weights) | {"UNPACKED": True}
        programs = attach("prologue", None, x, []).source + attach("epilogue", None, y, []).source
        tiles = ranked_tiles(product, self.device)
        return Kernel("convolution", definitions, [x, weights], y, tiles, partial(build_tile, product), programs)
