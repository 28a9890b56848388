"""The tiles of a convolution that use Hopper's products by four warps, and what they cost."""

from __future__ import annotations

from functools import lru_cache
from itertools import product as combinations
from typing import Any, NamedTuple

import numpy as np

from graphdsl.nodes.sizes import ceil_div

from . import hopper
from .kernel import Build
from .limits import Limits
from .tiles import FRAGMENT_BYTES, Product, Tile

_STEPS = 2
_ROW_FRAGMENTS = 8
_OFFERED = 16


class Rates(NamedTuple):
    """Cycles of one compute unit as costs.py counts them, fitted to the times of 3,000 tiles on an H100."""

    # In each round
    multiply: float  # for each sum
    local_byte: float  # that the products read
    byte: float  # from the second cache
    window: float  # a factor on the bytes of patches that have several taps
    latency: float
    barrier: float
    # Once for each work group
    result: float
    start: float
    # Once for the launch
    launch: float
    memory_byte: float  # of the input and the output
    # Joining splits
    join: float
    partial: float


_RATES = Rates(
    multiply=0.027, local_byte=0.0096, byte=0.015, window=1.5, latency=500, barrier=110, result=0.12, start=1400,
    launch=2500, memory_byte=0.062, join=3300, partial=0.46,
)  # fmt: skip


class WarpgroupTile(NamedTuple):
    """warpgroups.cl and convolution.cl explain the numbers."""

    warpgroups: int
    vectors: int
    stages: int
    splits: int

    @property
    def layout(self) -> Tile:
        return Tile(2, self.vectors, 32 * self.warpgroups, 4, _STEPS, self.stages, 1, self.splits)

    @property
    def stage_bytes(self) -> int:
        return (64 * self.warpgroups + 32 * self.vectors) * _ROW_FRAGMENTS * FRAGMENT_BYTES

    @property
    def registers(self) -> int:
        """An estimate, for one work item."""
        return 16 * self.vectors + 40


def build_tile(product: Product, tile: Tile | WarpgroupTile) -> Build:
    if isinstance(tile, Tile):
        return product.build(tile)
    plain = product.build(tile.layout)
    definitions = {
        **{name.upper(): value for name, value in tile.layout._asdict().items()},
        **plain.definitions,
        "LOCAL_BYTES": tile.stages * tile.stage_bytes,
        "PATCH_PITCH": _ROW_FRAGMENTS,
        **hopper.sum_operands(16 * tile.vectors),
    }
    return plain._replace(definitions=definitions, before=["hopper"], after=["warpgroups"])


def suitable_warpgroup_tiles(product: Product, limits: Limits) -> list[WarpgroupTile]:
    if not (limits.hopper and product.tensor_cores and product.asynchronous) or limits.style == "registers":
        return []

    def suits(tile: WarpgroupTile) -> bool:
        layout = tile.layout
        rounds, groups = product.rounds(layout), product.work_groups(layout)
        return bool(
            tile.stages * tile.stage_bytes <= hopper.LOCAL_BYTES
            and tile.registers * layout.group_size <= 65536
            and layout.pixels < 2 * product.pixels
            and product.tile_filters(layout) < 2 * product.filters
            and tile.stages <= max(rounds + 2, 2)
            and (tile.splits == 1 or (rounds >= 4 and groups <= 2 * limits.units))
        )

    choices = combinations((1, 2, 3, 4), (1, 2, 3, 4, 6, 8), (2, 3, 4, 6, 8), (1, 2, 4))
    return list(filter(suits, map(WarpgroupTile._make, choices)))


@lru_cache(1024)
def cheapest_warpgroup_tiles(product: Product, limits: Limits) -> dict[WarpgroupTile, float]:
    costs = {tile: cycles(product, tile, limits) for tile in suitable_warpgroup_tiles(product, limits)}
    return {tile: costs[tile] for tile in sorted(costs, key=costs.__getitem__)[:_OFFERED]}


def cycles(product: Product, tile: WarpgroupTile, limits: Limits, rate: Rates = _RATES) -> Any:
    """A blend of the time that the busiest unit works, and the time that its work groups wait in turn."""
    layout = tile.layout
    pixels, filters, rounds = layout.pixels, product.tile_filters(layout), product.rounds(layout)
    groups = ceil_div(product.work_groups(layout), limits.units)
    by_local_memory = 228 * 1024 // (tile.stages * tile.stage_bytes + 2048)
    resident = np.minimum(np.minimum(by_local_memory, 65536 // (tile.registers * layout.group_size)), groups)

    multiplying = np.maximum(rate.multiply * pixels * filters, rate.local_byte * 128 * tile.warpgroups * (64 + filters))
    copying = rate.byte * 128 * (pixels * np.where(product.taps > 1, rate.window, 1) + filters)
    ending = rate.result * pixels * filters
    working = groups * (rounds * np.cbrt(multiplying**3 + copying**3) + ending)

    overlapped = tile.stages > 3
    one_round = np.maximum(rate.latency / (tile.stages - 1 - overlapped), multiplying + rate.barrier * (1 - overlapped))
    waiting = ceil_div(groups, resident) * (rounds * one_round + rate.start + ending)

    results = product.groups * product.pixels * product.filters / limits.units
    streaming = rate.memory_byte * 2 * results * (1 + product.channels / product.filters)
    joining = (tile.splits > 1) * (rate.join + rate.partial * results * tile.splits)
    return rate.launch + (working**4 + waiting**4 + streaming**4) ** 0.25 + joining
