"""Reductions of float32 and float16."""

from collections.abc import Sequence

import numpy as np

from graphdsl.nodes import FLOAT32, Input, Reduce

from ..function import require
from ..lines import is_long_product
from ..views import View
from .kernel_function import Launch, Linker, functions
from .lines import LinesFunction
from .spaces import Loops, is_contiguous_inside

_LARGEST_IN_ONE_STEP = 1 << 16


@functions.register(Reduce)
class ReduceFunction(LinesFunction):
    """Folds along lines if the reduced axes are innermost in memory, and otherwise lines side by side."""

    def check(self) -> None:
        (x,) = self.inputs
        require(x.dtype in (FLOAT32, np.float16), f"it folds floats, not {x.dtype}")
        require(not is_long_product(self.node, x.info), "it needs doubles")
        self.require_enough_lines()
        # Between layers, an axis at a time lets each thread read the rows that it has just written.
        in_one_step = len(self.axes) <= 1 or x.info.size <= _LARGEST_IN_ONE_STEP or isinstance(x.node, Input)
        require(in_one_step, "it is faster one axis at a time")

    def reads(self, index: int, view: View) -> bool:
        return not view.repeats and is_contiguous_inside(view) and super().reads(index, view)

    def writes(self, view: View) -> bool:
        return is_contiguous_inside(view)

    def lie_side_by_side(self, loops: Loops) -> bool:
        return loops.strides[0][-1] != 1

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        (x,), kind = inputs, self.node.kind
        cycles = x.size / self.device.lanes * 2 + output.size * (20 if x.size > 1 and x.order[-1] in self.axes else 1)
        lines, units = self.lines(linker, x, output, cycles)
        fields = {
            "lines": lines,
            "kind": self.device.family("folding").Kind["SUM" if kind == "mean" else kind.upper()],
            "divisor": self.node.count(x.shape) if kind == "mean" else 1,
        }
        return Launch("folding", fields, units, cycles, family="folding")
