"""The product of float64 matrices, into which convolutions and attention of that type expand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from graphdsl.nodes import MatMul, Node, Tensor
from graphdsl.nodes.arithmetic import FLOAT64
from graphdsl.nodes.sizes import ceil_div

from ..function import require
from ..views import Order, View, row_major
from .items import DoublesOnCpu, require_type
from .kernel import FUNCTIONS, Build, Grid, Kernel, KernelFunction
from .limits import Limits
from .source import Argument

FUNCTIONS.register(MatMul)(DoublesOnCpu)


class Patch(NamedTuple):
    """The results that one work item makes."""

    height: int
    width: int
    group_size: int


@FUNCTIONS.register(MatMul)
class DoubleMatMulFunction(KernelFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        require(inputs[0].dtype == FLOAT64, "it is not float64")
        require(all(x.info.rank > 1 for x in inputs), "an operand is a vector")
        require_type(inputs[0], device)

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return wanted.order if wanted else row_major(self.outputs[0].info.rank)

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        *planes, row, column = range(len(output.shape))
        a, b, y = (
            Argument(name, view.broadcast((*output.shape[:-2], *view.shape[-2:])), [planes, [row], [column]])
            for name, view in zip("aby", (*inputs, output), strict=True)
        )
        count, (rows, columns) = math.prod(output.shape[:-2]), output.shape[-2:]
        definitions = {"PLANES": count, "ROWS": rows, "COLUMNS": columns, "DEPTH": inputs[0].shape[-1]}
        patches = [
            Patch(min(height, rows), min(width, columns), size)
            for height, width in ((8, 4), (4, 4), (4, 2), (2, 1), (1, 1))
            for size in self.device.group_sizes(128, 64)
        ]
        build = partial(_build, count, rows, columns)
        # The largest patches that give every unit work come first.
        patches.sort(key=lambda patch: -min(build(patch).grids[0].groups, 2 * self.device.units))
        return Kernel("doubles", definitions, [a, b], y, list(dict.fromkeys(patches)), build)


def _build(planes: int, rows: int, columns: int, patch: Patch) -> Build:
    items = planes * ceil_div(rows, patch.height) * ceil_div(columns, patch.width)
    return Build({"LANES": 1}, [Grid("multiply_doubles", ceil_div(items, patch.group_size), patch.group_size)])
