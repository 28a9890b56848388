"""The product of two tensors, on the GEMM tile or, for a vector, straight from memory."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from graphdsl.nodes import MatMul, TensorInfo
from graphdsl.nodes.convolution import filter_multipliers
from graphdsl.nodes.quantized import quantization_of
from graphdsl.nodes.sizes import ceil_div, even_part, round_up

from ..codes import encoding, is_codes
from ..function import require
from ..views import Order, View, row_major
from .kernel_function import Fields, KernelFunction, Launch, Linker, functions
from .spaces import Loops, space

_LONGEST_RUN = 1024
_LONG_DOT = 128
_PANEL_BYTES = 256 << 10
_WIDEST_BLOCK = 4096
_WIDEST_PANEL = 64


def stacked(linker: Linker, views: Sequence[View], infos: Sequence[TensorInfo]) -> tuple[list[int], list[Fields]]:
    """Matrices as operands over the same planes, which are the first one's, and the sizes of the planes' loops."""
    batch = views[0].shape[:-2]
    views = [view.broadcast((*batch, *view.shape[-2:])) for view in views]
    loops = Loops.over(views, range(len(batch)), ())
    return loops.sizes[:-1], [
        linker.operand(view, (*strides[:-1], *view.strides[-2:]), info)
        for view, strides, info in zip(views, loops.strides, infos, strict=True)
    ]


def _transposed(view: View) -> View:
    rank = len(view.shape)
    return view.permute((*range(rank - 2), rank - 1, rank - 2))


@functions.register(MatMul)
class MatMulFunction(KernelFunction):
    """The rows of `a` are contiguous, and `b` may lie either way.

    Too few columns to fill a vector are computed `swapped`, as rows: one in any layout, and several `by_dots`.
    """

    def check(self) -> None:
        a, b = self.inputs
        require(min(a.info.rank, b.info.rank) > 1, "an operand is a vector")
        require(b.value is None or b.info.rank > 2, "constant weights are packed beforehand")
        *_, rows, columns = self.outputs[0].shape
        self.by_dots = (
            1 < columns <= self.device.lanes // 4 < rows and a.shape[-1] >= _LONG_DOT and not a.info.quantization
        )
        self.swapped = self.by_dots or (columns == 1 < rows and not a.info.quantization)

    @property
    def tiles(self) -> int:
        return self.device.kernels["float_tiles"]

    def reads(self, index: int, view: View) -> bool:
        depth, other = (-1, -2) if index == 0 else (-2, -1)
        return view.is_contiguous(depth) or (index != self.swapped and not self.by_dots and view.strides[other] == 1)

    def input_order(self, index: int, view: View) -> Order:
        *planes, row, column = range(len(view.shape))
        return (*planes, column, row) if index and self.swapped else (*planes, row, column)

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return wanted.order if wanted and self.writes(wanted) else row_major(self.outputs[0].info.rank)

    def writes(self, view: View) -> bool:
        return self.by_dots or view.is_contiguous(-2 if self.swapped else -1)

    def product(self, linker: Linker, a: View, b: View, output: View) -> tuple[list[int], Fields]:
        """The sizes of the output's loops, and the fields that do not depend on blocking."""
        if self.swapped:
            a, b, output = map(_transposed, (b, a, output))
        flat = [view.reshape((math.prod(view.shape[:-1]), view.shape[-1])) for view in (a, b, output)]
        if math.prod(b.shape[:-2]) == 1 and all(flat) and not self.by_dots:  # planes that share `b` are just more rows
            a, b, output = filter(None, flat)
        infos = [tensor.info for tensor in (*self.outputs, *self.inputs)]
        planes, operands = stacked(linker, (output, a, b), infos)
        sizes = [*planes, *output.shape[-2:]]
        fields = dict(zip(("output", "a", "b"), operands, strict=True))
        return sizes, fields | {"space": space(*sizes), "depth": a.shape[-1], "on_doubles": False}

    def blocks(self, sizes: Sequence[int], cycles: float, column_bytes: int) -> tuple[Fields, int]:
        """Threads share columns before rows, since each packs all the columns that it meets."""
        *planes, rows, columns = sizes
        threads, count = min(self.device.threads, self.device.tasks(cycles)), math.prod(planes)
        widest = round_up(min(ceil_div(_PANEL_BYTES, column_bytes), _WIDEST_BLOCK), _WIDEST_PANEL)
        across = max(ceil_div(columns, widest), ceil_div(threads, count) if columns >= rows else 1)
        width = round_up(ceil_div(columns, across), self.device.lanes)
        count *= ceil_div(columns, width)
        balanced = threads == 1 or count >= 8 * threads or (count % threads == 0 and rows < 128)
        height = ceil_div(rows, 1 if balanced else threads * ceil_div(self.device.tasks(cycles), count * threads))
        return {"rows": height, "columns": width}, count * ceil_div(rows, height)

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        sizes, fields = self.product(linker, inputs[0], inputs[1], output)
        (*planes, rows, columns), depth, lanes = sizes, fields["depth"], self.device.lanes
        run = even_part(depth, _LONGEST_RUN)
        cycles = math.prod(planes) * (100 + (rows / 2 + 2) * depth * ceil_div(columns, lanes))
        kernel, scratch = ("vector_matmul", 4) if rows == 1 or self.by_dots else ("matmul", 4 * run)
        blocks, units = self.blocks(sizes, cycles, scratch)
        fields |= {"tiles": self.tiles, "depth_block": run, "blocks": blocks}
        return Launch(kernel, fields, units, cycles, scratch * blocks["columns"], struct="matmul", family="matmul")


@functions.register(MatMul)
class DoubleMatMulFunction(MatMulFunction):
    """The kernels move each double as two floats, which they cannot transpose."""

    checks_types = True

    def check(self) -> None:
        require(self.inputs[0].dtype == np.float64, "it is not float64")
        super().check()
        self.by_dots = self.swapped = self.swapped and self.outputs[0].shape[-1] == 1

    @property
    def tiles(self) -> int:
        tiles: int = self.device.family("matmul").double_tiles
        return tiles

    def reads(self, index: int, view: View) -> bool:
        return view.is_contiguous(-2 if index and self.swapped else -1)

    def product(self, linker: Linker, a: View, b: View, output: View) -> tuple[list[int], Fields]:
        sizes, fields = super().product(linker, a, b, output)
        for name in "a", "b", "output":
            doubles = fields[name]
            fields[name] = doubles | {
                "planes": [2 * stride for stride in doubles["planes"]],
                "row": 2 * doubles["row"],
                "column": 2 * doubles["column"] if self.swapped or name == "a" else 1,
                "encoding": encoding(TensorInfo(())),
            }
        sizes[-1] *= 1 if self.swapped else 2
        return sizes, fields | {"space": space(*sizes), "on_doubles": True}


@functions.register(MatMul)
class IntegerMatMulFunction(MatMulFunction):
    checks_types = True

    def check(self) -> None:
        a, b, output = (tensor.info for tensor in (*self.inputs, *self.outputs))
        require(is_codes(a), "it is not quantised")
        super().check()
        require(a.shape[-1] * 255 * 255 < 2**31, "its sums could exceed int32")
        self.multipliers = filter_multipliers(a, b, output) if output.quantization else np.ones(1)
        require(np.isfinite(self.multipliers).all(), "its scales are too far apart")

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        sizes, product = self.product(linker, inputs[0], inputs[1], output)
        (*planes, rows, columns), depth, lanes = sizes, product["depth"], self.device.lanes
        (a, b), tile = (tensor.info for tensor in self.inputs), self.device.integer_tile
        words = ceil_div(depth, tile.per_word)
        cycles = math.prod(planes) * (100 + (rows / 2 + 8) * (words + 8) * ceil_div(columns, lanes))
        blocks, units = self.blocks(sizes, cycles, 2 * words)  # twice as wide, as each block converts `a` anew
        shift = 128 if tile.factor_type == "int8" else 0
        zero_row = np.full(words * tile.per_word, -encoding(a)["low"] - shift, tile.factor_type)
        column_zeros = np.asarray(quantization_of(b).zero_point) + encoding(b)["flip"] - 128
        fields = {
            "product": product | {"tiles": tile.multiply, "blocks": blocks, "depth_block": depth},
            "convert": tile.convert,
            "per_word": tile.per_word,
            "shift": shift,
            "zero_row": linker.table(zero_row.view(np.int32), np.int32),
            "column_zeros": linker.table(np.resize(column_zeros, columns + lanes), np.int32),
            "multipliers": linker.table(np.resize(self.multipliers, columns + lanes)),
        }
        scratch = 4 * (words + 1) * (blocks["columns"] + _WIDEST_PANEL)
        return Launch("integer_matmul", fields, units, cycles, scratch, family="matmul")
