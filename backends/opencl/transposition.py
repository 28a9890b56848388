"""Copies that change which axis is adjacent in memory, through squares in local memory."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

from graphdsl.nodes.sizes import ceil_div

from ..views import View
from .items import as_bits
from .kernel import Build, Grid, Kernel
from .limits import Limits
from .source import Argument, read_files

_SHORTEST_SIDE = 24


class Square(NamedTuple):
    side: int
    group_size: int


def transposing_kernel(limits: Limits, source: View, destination: View) -> Kernel | None:
    """None unless a plain copy would read against the grain, and the squares would be mostly full."""
    if limits.style == "registers" or source.size < _SHORTEST_SIDE**2 or source.repeats:
        return None
    read, written = ([axis for axis in view.order if view.shape[axis] > 1] for view in (source, destination))
    row_axes = read[read.index(written[-1]) + 1 :]
    column_axes = written[max(map(written.index, row_axes), default=0) + 1 :]
    coordinates = [[axis for axis in written if axis not in row_axes + column_axes], row_axes, column_axes]
    planes, rows, columns = (math.prod(source.shape[axis] for axis in axes) for axes in coordinates)
    if min(rows, columns) < _SHORTEST_SIDE:
        return None
    x, y = Argument("x", source, coordinates), Argument("y", destination, coordinates)
    sides = (64, 32) if min(rows, columns) >= 128 and source.size >= 2**13 * limits.units else (32,)
    squares = [
        Square(side, size)
        for side in sides
        for size in limits.group_sizes(256, 128)
        if side * (side + 1) * max(source.dtype.itemsize, 4) <= limits.local_bytes
    ]
    definitions, build = {"ROWS": rows, "COLUMNS": columns, **as_bits(x, y)}, partial(_build, planes, rows, columns)
    return Kernel("transposition", definitions, [x], y, squares, build, read_files("items")) if squares else None


def _build(planes: int, rows: int, columns: int, square: Square) -> Build:
    groups = planes * ceil_div(rows, square.side) * ceil_div(columns, square.side)
    return Build({"LANES": 1}, [Grid("transpose", groups, square.group_size)])
