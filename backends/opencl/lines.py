"""Reductions, softmax and normalisation: kernels that summarise lines of elements."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

from graphdsl.nodes import Node, Normalize, Reduce, Softmax, Tensor, TensorInfo
from graphdsl.nodes.sizes import ceil_div

from ..function import require
from ..views import View, coalesce
from .kernel import FUNCTIONS, Build, FloatFunction, Grid, Kernel, attach, widest_lanes
from .limits import Limits
from .source import Argument

_SHORTEST_IN_VECTORS = 64
_LEAST_FOR_STAGES = 2**19  # elements, below which a further launch costs more than it saves


class Team(NamedTuple):
    """A work group takes `across` vectors of lines, and has `slices` work items for each."""

    lanes: int
    across: int
    slices: int


def teams_for(limits: Limits, lines: int, length: int, lanes: int, contiguous: bool, share_bytes: int) -> list[Team]:
    """The most promising first. Each work item has `share_bytes` of local memory."""
    vectors = lines // lanes

    def cost(team: Team) -> float:
        """In turns of one work item's loop. A unit overlaps about 1024 items; part of a cache line costs extra."""
        size = team.across * team.slices
        load = ceil_div(ceil_div(vectors, team.across), limits.units) * max(size, 64) / 1024
        adjacent = min(team.slices / 4 if contiguous else team.across, 8)
        turns = ceil_div(length, team.slices) + math.log2(team.slices) / 2
        return turns * (1 + load * (1 + 3 / adjacent))

    powers = [2**exponent for exponent in range(11)]
    teams = [
        Team(lanes, across, slices)
        for across in powers
        for slices in powers
        if across < 2 * vectors and slices < 2 * length
        if across * slices <= min(limits.group_size, limits.local_bytes // share_bytes)
    ]
    return sorted(teams, key=cost)


def team_build(entry: str, lines: int, team: Team) -> Build:
    return Build({}, [Grid(entry, ceil_div(lines, team.lanes * team.across), team.across * team.slices)])


def require_enough_lines(node: Node, x: TensorInfo, limits: Limits) -> None:
    """A line has only one work group, so a few long ones are expanded into stages, unless halves would hold those."""
    if isinstance(node, Reduce) and x.size >= _LEAST_FOR_STAGES and not limits.half:
        require(not node.has_few_long_lines(x), "it is faster in stages")


class LinesFunction(FloatFunction):
    fuses = True
    entry: ClassVar[str]

    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        require(not self.fused.prologue, "only convolutions take a prologue")

    def axes(self) -> Sequence[int]:
        """The input's axes that a line runs along."""
        return [self.node.axis]

    def definitions(self, length: int) -> Mapping[str, object]:
        raise NotImplementedError

    def with_input_axes(self, view: View) -> View:
        """Gives the output, or an operand of the epilogue, an axis for each of the input's."""
        return view

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        source, axes = inputs[0], self.axes()
        along, kept = ([axis for axis in source.order if (axis in axes) is wanted] for wanted in (True, False))
        length = math.prod(source.shape[axis] for axis in along)
        lines = source.size // length
        contiguous = bool(source.shape) and source.order[-1] in axes
        lengthwise = contiguous and length >= _SHORTEST_IN_VECTORS

        coordinates = [kept, along] if lengthwise else [along, kept]
        x, y = Argument("x", source, coordinates), Argument("y", self.with_input_axes(output), coordinates)
        epilogue, operands = attach("epilogue", self.fused.epilogue, y, inputs[1:], self.with_input_axes)
        views = [argument.view.broadcast(source.shape) for argument in (x, y, *operands)]
        sizes, _ = coalesce(views, coordinates[-1])
        lanes = widest_lanes(sizes[-1], source) if sizes and (lengthwise or not contiguous) else 1

        definitions = {"LINES": lines, "LENGTH": length, "LINES_ARE_CONTIGUOUS": contiguous, **self.definitions(length)}
        if lengthwise:
            definitions["LENGTHWISE"] = True
            # Each vector of a line counts as one of its elements, and each line as a vector of lines.
            lines, length = lines * lanes, length // lanes
        teams = teams_for(self.device, lines, length, lanes, contiguous, 4 * lanes)
        return Kernel("lines", definitions, [x, *operands], y, teams, partial(team_build, self.entry, lines), epilogue)


@FUNCTIONS.register(Reduce)
class ReduceFunction(LinesFunction):
    entry = "reduce"

    def check_types(self) -> None:
        super().check_types()
        require(self.node.kind != "prod", "products are not made in vectors")
        require_enough_lines(self.node, self.inputs[0].info, self.device)

    def axes(self) -> Sequence[int]:
        return list(self.node.axes)

    def definitions(self, length: int) -> Mapping[str, object]:
        if self.node.kind == "mean":
            return {"REDUCE": True, "KIND": "SUM", "DIVISOR": length}
        if self.node.kind == "sum_square":
            return {"REDUCE": True, "KIND": "SUM", "DIVISOR": 1, "SQUARES": True}
        return {"REDUCE": True, "KIND": self.node.kind.upper(), "DIVISOR": 1}

    def with_input_axes(self, view: View) -> View:
        shape = [1 if axis in self.node.axes else size for axis, size in enumerate(self.inputs[0].shape)]
        restored = view.broadcast(self.outputs[0].shape).reshape(shape)
        assert restored, "axes of size one can be added to any view"
        return restored


@FUNCTIONS.register(Softmax)
class SoftmaxFunction(LinesFunction):
    entry = "softmax"

    def definitions(self, length: int) -> Mapping[str, object]:
        return {"SOFTMAX": True}


@FUNCTIONS.register(Normalize)
class NormalizeFunction(LinesFunction):
    entry = "normalize_lines"

    def definitions(self, length: int) -> Mapping[str, object]:
        return {"NORMALIZE": True, "EPSILON": float(self.node.epsilon)}
