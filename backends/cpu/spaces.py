"""Loops over equally shaped views, arranged as the kernels take them: planes of rows and columns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from graphdsl.nodes.sizes import ceil_div, round_up

from ..views import View, coalesce
from .device import Device
from .kernel_function import Fields, per_loop


@dataclass
class Loops:
    """The size of each loop, outermost first, and each view's strides. There are always at least two loops."""

    sizes: list[int]
    strides: list[list[int]]

    @staticmethod
    def over(views: Sequence[View], *groups: Iterable[int]) -> Loops:
        """As few loops as can be over each group of axes in turn. An empty group is one loop of size 1."""
        loops = Loops([], [[] for _ in views])
        for axes in groups:
            sizes, strides = coalesce(views, axes)
            loops.sizes += sizes or [1]
            for own, more in zip(loops.strides, strides, strict=True):
                own += more or [0]
        if len(loops.sizes) == 1:
            return Loops([1, *loops.sizes], [[0, *strides] for strides in loops.strides])
        return loops

    def move_to_rows(self, loop: int) -> None:
        for values in (self.sizes, *self.strides):
            values.insert(len(values) - 2, values.pop(loop))

    def drop(self, loop: int) -> None:
        for values in (self.sizes, *self.strides):
            del values[loop]

    @property
    def space(self) -> Fields:
        return space(*self.sizes)

    def cut(
        self, device: Device, cycles: float, whole_rows: bool = False, whole_columns: bool = False
    ) -> tuple[Fields, int]:
        """Blocks that give each task something to do, and how many there are. `whole_rows` keeps rows unbroken."""
        *planes, rows, columns = self.sizes
        per_plane = ceil_div(device.tasks(cycles), math.prod(planes))
        down = 1 if whole_columns else min(rows, per_plane)
        across = 1 if whole_rows else ceil_div(per_plane, down)
        height, width = ceil_div(rows, down), round_up(ceil_div(columns, across), device.lanes)
        return {"rows": height, "columns": width}, math.prod(planes) * ceil_div(rows, height) * ceil_div(columns, width)


def space(*sizes: int) -> Fields:
    *planes, rows, columns = sizes
    return {"depth": len(planes), "sizes": per_loop(planes), "rows": rows, "columns": columns}


def is_contiguous_inside(view: View) -> bool:
    """Whether the innermost axis has no gaps."""
    return view.size <= 1 or view.strides[view.order[-1]] == 1
