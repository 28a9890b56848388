"""Attention that keeps only one block of scores at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from graphdsl.nodes import Node, Tensor
from graphdsl.nodes.attention import Attention
from graphdsl.nodes.sizes import ceil_div

from ..attention import order_like_query
from ..function import require
from ..views import Order, View
from .convolution import is_in_fragments
from .kernel import FUNCTIONS, Build, FloatFunction, Grid, Kernel
from .limits import Limits
from .source import Argument

_LANES = 4
_MOST_RESULT_VECTORS = 16
_LONGEST_ON_TENSOR_CORES = 128  # of a head, whose queries and results stay in registers


class Team(NamedTuple):
    """attention.cl explains the numbers."""

    rows: int
    down: int
    across: int


class Squad(NamedTuple):
    """tensor_attention.cl explains the numbers."""

    warps: int
    block_keys: int


@FUNCTIONS.register(Attention)
class AttentionFunction(FloatFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        *planes, self.queries, self.width = outputs[0].shape
        self.planes, (self.keys, self.depth) = math.prod(planes), inputs[1].shape[-2:]
        self.pitch = ceil_div(max(self.depth, self.width), _LANES) | 1
        teams = map(Team._make, product((4, 2, 1), (16, 8, 4), (16, 8, 4)))
        self.teams = sorted(filter(self._fits, teams), key=self._cost)
        require(self.depth > 1, "a lone element would fill every lane of a vector")
        require(self.teams, "its heads do not fit local memory")

    def _fits(self, team: Team) -> bool:
        queries = team.rows * team.down
        local_bytes = 16 * self.pitch * (queries + _LANES * team.across) + 20 * queries * team.across
        return (
            local_bytes <= self.device.local_bytes
            and team.down * team.across <= self.device.group_size
            and team.rows * ceil_div(self.width, _LANES * team.across) <= _MOST_RESULT_VECTORS
        )

    def _groups(self, team: Team) -> int:
        return self.planes * ceil_div(self.queries, team.rows * team.down)

    def _cost(self, team: Team) -> float:
        """A work item's instructions, of which a unit runs those of about four warps at a time."""
        vectors = ceil_div(self.depth, _LANES) + ceil_div(self.width, _LANES * team.across) * team.across
        block = vectors * (20 * team.rows + 16 + 40 / team.down) + team.rows * (100 + 4 * team.across) + 400
        warps = ceil_div(self._groups(team), self.device.units) * ceil_div(team.down * team.across, 32)
        return ceil_div(self.keys, _LANES * team.across) * block * (1 + warps / 4)

    def reads(self, index: int, view: View) -> bool:
        return index > 2 or view.is_contiguous(-1)

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return order_like_query(self.outputs[0].info.rank, wanted or inputs[0])

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        *planes, row, column = range(len(output.shape))
        shapes = [*(view.shape[-2:] for view in inputs[:3]), (self.queries, self.keys)]
        arguments = [
            Argument(name, view.broadcast((*output.shape[:-2], *shape)), [planes, [row], [column]])
            for name, view, shape in zip(("query", "key", "value", "mask"), inputs, shapes, strict=False)
        ]
        definitions = {
            "QUERIES": self.queries,
            "KEYS": self.keys,
            "DEPTH": self.depth,
            "WIDTH": self.width,
            "PITCH": self.pitch,
            "REACH": f"({self.node.reach(self.queries, self.keys)})",
            "SCALE": self.node.scale,
            "UNATTENDED": float(self.node.unattended),
            "MASK(plane, query, key)": "read_mask(plane, query, key)" if len(inputs) > 3 else 0.0,
        }
        y = Argument("y", output, [planes, [row], [column]])
        if squads := self._squads(arguments[:3]):
            return Kernel("tensor_attention", definitions, arguments, y, squads, self._build_for_tensor_cores)
        return Kernel("attention", definitions, arguments, y, self.teams, self._build)

    def _build(self, team: Team) -> Build:
        return Build({"LANES": _LANES}, [Grid("attend", self._groups(team), team.down * team.across)])

    def _squads(self, operands: Sequence[Argument]) -> list[Squad]:
        """The variants for the tensor cores, if they can take these operands. The most promising first."""
        in_fragments = all(is_in_fragments(operand, tensor_cores=True) for operand in operands)
        if not (self.device.ptx and in_fragments) or max(self.depth, self.width) > _LONGEST_ON_TENSOR_CORES:
            return []
        key_bytes = 32 * (ceil_div(self.depth, 16) + ceil_div(self.width, 16) + 1)
        squads = map(Squad._make, product((4, 8, 7, 6, 5, 3, 2, 1), (64, 32)))
        fitting = (squad for squad in squads if 2 * squad.block_keys * key_bytes <= self.device.local_bytes)
        return sorted(fitting, key=self._squad_cost)

    def _squad_groups(self, squad: Squad) -> int:
        return self.planes * ceil_div(self.queries, 16 * squad.warps)

    def _squad_cost(self, squad: Squad) -> float:
        """A warp's work for each key, with its share of the copying. A unit runs four warps at a time."""
        warps = ceil_div(self._squad_groups(squad), self.device.units) * squad.warps
        return (1 + 1 / squad.warps + 8 / squad.block_keys) * max(warps, 4)

    def _build_for_tensor_cores(self, squad: Squad) -> Build:
        return Build({"LANES": 2}, [Grid("attend", self._squad_groups(squad), 32 * squad.warps)])
