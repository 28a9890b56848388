"""Totals, running totals and extremes along lines of any type."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from graphdsl.nodes import Node, Reduce, Tensor
from graphdsl.nodes.ordering import ArgMinMax
from graphdsl.nodes.scan import Scan

from ..function import require
from ..lines import (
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
from .items import DoublesOnCpu, as_bits, as_numbers, c_type, keyed, require_type
from .kernel import FUNCTIONS, HALF, Kernel, KernelFunction
from .limits import Limits
from .lines import require_enough_lines, team_build, teams_for
from .source import Argument, read_files

_LARGEST_SUMMARY_BYTES = 16


class SummaryFunction(KernelFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        in_vectors = isinstance(node, Reduce) and node.kind != "prod" and inputs[0].dtype in (np.float32, HALF)
        require(not in_vectors, "floats are reduced in vectors")
        require_enough_lines(node, inputs[0].info, device)
        self.check()

    def check(self) -> None:
        raise NotImplementedError

    def definitions(self, x: Argument, y: Argument) -> Mapping[str, object]:
        raise NotImplementedError

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return wanted.order if wanted else result_order(inputs[0], axes_of(self.node), self.outputs[0].info.rank)

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        (source,), axes = inputs, axes_of(self.node)
        along, kept = ([axis for axis in source.order if (axis in axes) is wanted] for wanted in (True, False))
        x, y = Argument("x", source, [along, kept]), Argument("y", with_axes_of(source, axes, output), [along, kept])
        length = math.prod(source.shape[axis] for axis in along)
        lines, contiguous = source.size // length, bool(source.shape) and source.order[-1] in axes
        definitions = {"LINES": lines, "LENGTH": length, "LINES_ARE_CONTIGUOUS": contiguous, **self.definitions(x, y)}
        teams = teams_for(self.device, lines, length, 1, contiguous, _LARGEST_SUMMARY_BYTES)
        build = partial(team_build, "summarise", lines)
        return Kernel("summaries", definitions, [x], y, teams, build, read_files("items", "lines"))


FUNCTIONS.register(Reduce, Scan)(DoublesOnCpu)


@FUNCTIONS.register(Reduce, Scan)
class TotalsFunction(SummaryFunction):
    def check(self) -> None:
        require_total(self.node, self.inputs[0].info)
        require_type(self.inputs[0], self.device)

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        if isinstance(self.node, Scan) and self.node.reverse:
            return super().kernel([mirrored(inputs[0], self.node.axis)], mirrored(output, self.node.axis))
        return super().kernel(inputs, output)

    def definitions(self, x: Argument, y: Argument) -> Mapping[str, object]:
        node, info = self.node, self.inputs[0].info
        common = {**as_numbers(x, y), "TERM": term_of(node), "FLOATING": info.dtype.kind == "f"}
        if self.device.doubles and is_long_product(node, info):
            common["TOTAL"] = "double"
        if isinstance(node, Scan):
            return {**common, "RUNNING": True, "EXCLUSIVE": bool(node.exclusive)}
        return {
            **common,
            "MAY_OVERFLOW": may_overflow(node, info),
            "SATURATES": node.policy == "saturate",
            "DIVISOR": node.count(info.shape) if node.kind == "mean" else 1,
        }


@FUNCTIONS.register(Reduce, ArgMinMax)
class ExtremeFunction(SummaryFunction):
    def check(self) -> None:
        require_extreme(self.node, self.inputs[0].info, self.outputs[0].info)

    def definitions(self, x: Argument, y: Argument) -> Mapping[str, object]:
        gives_index = isinstance(self.node, ArgMinMax)
        return {
            "EXTREME": True,
            **({**as_bits(x), "Y_STORED": c_type(y.view.dtype)} if gives_index else as_bits(x, y)),
            **keyed(x.view.dtype, self.node.kind == "max", nan_first=True),
            "GIVES_INDEX": gives_index,
            "LAST": gives_index and bool(self.node.last),
        }
