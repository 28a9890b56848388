"""Functions on lines of elements of any type: totals, running totals, extremes and sorting."""

import math
from collections.abc import Sequence

import numpy as np

from graphdsl.nodes import FLOAT32, Reduce
from graphdsl.nodes.ordering import ArgMinMax, ArgSort
from graphdsl.nodes.scan import Scan
from graphdsl.nodes.sizes import ceil_div, round_up

from ..function import require
from ..lines import (
    Keying,
    axes_of,
    is_long_product,
    may_overflow,
    mirrored,
    require_extreme,
    require_total,
    result_order,
    term_of,
    with_axes_of,
)
from ..views import Order, View
from .kernel_function import Fields, KernelFunction, Launch, Linker, functions
from .spaces import Loops

_SHORT = 16  # so few elements do not repay a loop over vectors
_NARROWEST_WRITTEN_BYTES = 16384  # of a strip; narrower ones are prefetched from under the next thread
_CACHED_BYTES = 12 << 20  # beyond which narrower strips pay, as one thread would wait for memory


class LinesFunction(KernelFunction):
    checks_types = True

    @property
    def axes(self) -> Sequence[int]:
        return axes_of(self.node)

    def reads(self, index: int, view: View) -> bool:
        return view.merged_stride(axis for axis in view.order if axis in self.axes) is not None

    def input_order(self, index: int, view: View) -> Order:
        return (*(axis for axis in view.order if axis not in self.axes), *self.axes)

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return result_order(inputs[0], self.axes, self.outputs[0].info.rank)

    def require_enough_lines(self) -> None:
        """Threads share out lines, so a reduction of a few long ones is better off expanded into stretches."""
        if isinstance(self.node, Reduce):
            require(not self.node.has_few_long_lines(self.inputs[0].info), "it is faster in stretches")

    def lie_side_by_side(self, loops: Loops) -> bool:
        """Whether a vector should hold one element each of several lines."""
        (*_, lines, length), (*_, line_stride, step) = loops.sizes, loops.strides[0]
        return abs(line_stride) < abs(step) if min(lines, length) >= _SHORT else lines > length

    def lines(self, linker: Linker, x: View, output: View, cycles: float) -> tuple[Fields, int]:
        """The kernel's `Lines`, and how many units they are."""
        results = with_axes_of(x, self.axes, output)
        kept, along = ([axis for axis in x.order if (axis in self.axes) is wanted] for wanted in (False, True))
        loops = Loops.over([x, results], kept, along)
        side_by_side = self.lie_side_by_side(loops)
        blocks, units = loops.cut(self.device, cycles, whole_rows=True)
        if side_by_side:  # narrow strips would break up the runs of memory
            *planes, lines, _ = loops.sizes
            strips = ceil_div(min(self.device.tasks(cycles), self.device.threads), math.prod(planes))
            if isinstance(self.node, Scan):
                narrowest = _NARROWEST_WRITTEN_BYTES // (8 if self.inputs[0].info.nbytes > _CACHED_BYTES else 1)
                strips = max(1, min(strips, lines * x.dtype.itemsize // narrowest))
            blocks["rows"] = round_up(ceil_div(lines, strips), self.device.lanes)
            units = math.prod(planes) * ceil_div(lines, blocks["rows"])
        return {
            "space": loops.space,
            "blocks": blocks,
            "source": linker.operand(x, loops.strides[0]),
            "output": linker.operand(results, loops.strides[1]),
            "kind": ord(x.dtype.kind),
            "side_by_side": side_by_side,
        }, units


@functions.register(Reduce, Scan)
class TotalsFunction(LinesFunction):
    def check(self) -> None:
        require_total(self.node, self.inputs[0].info)
        require(self.inputs[0].dtype != np.float16, "its data has to be widened first")
        folded = isinstance(self.node, Reduce) and self.inputs[0].dtype == FLOAT32
        require(not folded or is_long_product(self.node, self.inputs[0].info), "float32 is folded in vectors")
        self.require_enough_lines()

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        (x,), node = inputs, self.node
        running = isinstance(node, Scan)
        term, overflows = term_of(node), not running and may_overflow(node, self.inputs[0].info)
        if running and node.reverse:
            x, output = mirrored(x, node.axis), mirrored(output, node.axis)
        cycles = x.size * (1.5 if running else 6 / self.device.lanes) + output.size
        lines, units = self.lines(linker, x, output, cycles)
        fields = {
            "lines": lines,
            "term": self.device.family("totals").Term["WIDE_SUMMAND" if overflows and term == "SUMMAND" else term],
            "may_overflow": overflows,
            "saturates": not running and node.policy == "saturate",
            "divisor": node.count(x.shape) if node.kind == "mean" else 1,
            "running": running,
            "in_floats": running and _runs_in_floats(node, x, lines),
            "exclusive": running and node.exclusive,
        }
        return Launch("totals", fields, units, cycles, family="totals")


def _runs_in_floats(node: Scan, x: View, lines: Fields) -> bool:
    contiguous = lines["side_by_side"] and lines["source"]["row"] == lines["output"]["row"] == 1
    usual = node.kind == "sum" and not node.exclusive and x.dtype == FLOAT32
    return contiguous and usual


@functions.register(Reduce, ArgMinMax)
class ExtremeFunction(LinesFunction):
    def check(self) -> None:
        require_extreme(self.node, self.inputs[0].info, self.outputs[0].info)
        folded = isinstance(self.node, Reduce) and self.inputs[0].dtype in (FLOAT32, np.float16)
        require(not folded, "these floats are folded in vectors")
        self.require_enough_lines()

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        (x,), gives_index = inputs, isinstance(self.node, ArgMinMax)
        cycles = x.size * x.dtype.itemsize / self.device.lanes + output.size * 10
        lines, units = self.lines(linker, x, output, cycles)
        order = {"lines": lines, **Keying.of(x.dtype, self.node.kind == "max", nan_first=True)._asdict()}
        fields = {"order": order, "gives_index": gives_index, "last": gives_index and self.node.last}
        return Launch("extreme", fields, units, cycles, family="ordering")


@functions.register(ArgSort)
class SortFunction(LinesFunction):
    def lie_side_by_side(self, loops: Loops) -> bool:
        return False

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        (x,), node, lanes = inputs, self.node, self.device.lanes
        length = x.shape[node.axis]
        # Buckets have to be sorted, but the more there are, the fewer keys need a second look.
        buckets = round_up(max(node.k * 3 // 2, math.isqrt(node.k * length // 8)), lanes)
        thins_out = 3 * buckets <= length
        cycles = x.size / 2 + 3 * output.size * 12 if thins_out else x.size * 12
        lines, units = self.lines(linker, x, output, cycles)
        order = {"lines": lines, **Keying.of(x.dtype, node.largest, nan_first=node.largest)._asdict()}
        fields = {"order": order, "count": node.k, "buckets": buckets if thins_out else 0}
        scratch = 2 * round_up(length, lanes) * (max(x.dtype.itemsize, 4) + 4)
        return Launch("sort", fields, units, cycles, scratch, family="ordering")
