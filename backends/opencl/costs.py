"""The cost model that ranks a convolution's tiles: untuned networks take the first, and the tuner times the best."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from graphdsl.nodes.sizes import ceil_div

from .limits import Limits
from .tiles import FRAGMENT_BYTES, Product, Tile, suitable_tiles
from .warpgroups import WarpgroupTile, cheapest_warpgroup_tiles

_OFFERED = 64
_MEMORY_BYTES_PER_CYCLE = 14


class Rates(NamedTuple):
    """Cycles of one compute unit, fitted to the times of several thousand tiles on an H100."""

    # Instructions of a warp, in one step
    multiply: float  # for each vector of sums
    load: float  # for each fragment that it multiplies
    address: float  # for each fragment that it takes from global memory
    gather: float  # for each element of a patch that is not loaded as part of a vector
    convert: float  # for each fragment of a patch that has to be worked on first
    # Caches
    local_read: float
    patch_read: float
    weight_read: float
    byte: float  # from the second cache
    # Once for each work group
    group: float
    result: float
    narrow_store: float
    slice: float
    code: float  # for each instruction of the loop, which has to be fetched
    start: float
    # Waiting
    latency: float
    barrier: float
    lone_warp: float  # a factor on instructions that no other warp hides
    few_warps: float  # how many warps it takes to reach half of a unit's speed
    last_turn: float  # how much of a work group's time a place costs that stays empty in a unit's last turn
    # Joining splits
    launch: float
    partial: float


_PLAIN = Rates(
    multiply=16, load=0.17, address=12, gather=16, convert=11, local_read=2.7, patch_read=0.95, weight_read=1.2,
    byte=0.02, group=9.1, result=12, narrow_store=2.9, slice=0.22, code=2.8, start=2500, latency=380, barrier=390,
    lone_warp=0.13, few_warps=2.1, last_turn=0.6, launch=3200, partial=0.26,
)  # fmt: skip
_TENSOR_CORES = Rates(
    multiply=39, load=2.3, address=0.81, gather=29, convert=52, local_read=4.8, patch_read=8.2, weight_read=4.1,
    byte=0.012, group=59, result=13, narrow_store=0.43, slice=4.7, code=0.85, start=3300, latency=380, barrier=38,
    lone_warp=0.91, few_warps=0.16, last_turn=0, launch=3900, partial=0.38,
)  # fmt: skip


def ranked_tiles(product: Product, limits: Limits) -> list[Tile | WarpgroupTile]:
    """The cheapest first."""
    offered: list[tuple[Tile | WarpgroupTile, float]] = [
        *_cheapest_tiles(product, limits).items(),
        *cheapest_warpgroup_tiles(product, limits).items(),
    ]
    return [tile for tile, _ in sorted(offered, key=itemgetter(1))]


@lru_cache(1024)
def _cheapest_tiles(product: Product, limits: Limits) -> dict[Tile, float]:
    """Near twins are put back, so that a tuner's few tries go to different shapes."""
    table = suitable_tiles(product, limits)
    costs = cycles(product, Tile(*table.T), limits)
    twins: Counter[object] = Counter()
    ranks = {}
    for index in np.argsort(costs, kind="stable")[: 4 * _OFFERED]:
        tile = Tile(*table[index].tolist())
        shape = tile.rows, tile.vectors, tile.down, tile.across, tile.stages > 0
        ranks[tile] = costs[index] * (1 + 0.04 * twins[shape])
        twins[shape] += 1
    return {tile: ranks[tile] for tile in sorted(ranks, key=ranks.__getitem__)[:_OFFERED]}


def fastest_cycles(product: Product, limits: Limits) -> float:
    return float(min(_cheapest_tiles(product, limits).values()))


def streaming_cycles(nbytes: float, launches: int, limits: Limits) -> float:
    """For kernels that only move memory."""
    return nbytes / (_MEMORY_BYTES_PER_CYCLE * limits.units) + launches * (_PLAIN.launch + _PLAIN.start)


def cycles(product: Product, tile: Tile, limits: Limits) -> Any:
    """A blend of the time that the busiest unit works, and the time that its work groups wait in turn."""
    rate = _TENSOR_CORES if product.tensor_cores else _PLAIN
    warps, rounds, staged = ceil_div(tile.group_size, 32), product.rounds(tile), tile.stages > 0
    groups = ceil_div(product.work_groups(tile), limits.units)
    by_registers = np.minimum(2048 // product.registers(tile), 64) // warps
    by_local_memory = 4.75 * limits.local_bytes // (product.local_bytes(tile) + 1024)
    resident = np.clip(np.minimum(by_registers, by_local_memory), 1, groups)

    instructions, step = _one_step(product, tile, rate)
    per_result = rate.result + rate.narrow_store * 32 / product.tile_filters(tile) + rate.slice * (tile.slices > 1)
    ending = tile.rows * tile.vectors * product.lanes * per_result
    places = groups + rate.last_turn * (-groups % resident)
    working = places * (rounds * tile.steps * step + warps * ending / 4 + rate.group)
    working = working * (1 + rate.few_warps / (resident * warps))

    rounds_ahead = np.where(staged & product.asynchronous, tile.stages, 1)
    one_round = rate.latency / rounds_ahead + rate.lone_warp * tile.steps * instructions + rate.barrier * staged
    turns = (ceil_div(groups, resident) + groups / resident) / 2
    waiting = turns * (rounds * one_round + rate.start + rate.lone_warp * ending)

    partials = product.groups * product.pixels * product.filters * tile.splits / limits.units
    joining = (tile.splits > 1) * (rate.launch + rate.partial * partials)
    return np.hypot(working, waiting) + rate.code * tile.steps * instructions + joining


def _one_step(product: Product, tile: Tile, rate: Rates) -> tuple[Any, Any]:
    """The instructions of a warp, and the time of the group: nearly that of its scarcest resource."""
    warps, staged = ceil_div(tile.group_size, 32), tile.stages > 0
    fragments = (tile.pixels + product.tile_filters(tile)) * product.parts
    loads = tile.rows + 4 * tile.vectors
    fetches = np.where(staged, fragments / (tile.down * tile.across), loads)
    patches = np.where(staged, tile.rows * product.parts / tile.across, tile.rows)
    whole = product.channels % product.lanes == 0
    per_patch = np.where(whole, rate.convert * (1 - product.asynchronous), rate.gather * product.lanes)
    instructions = (
        rate.multiply * tile.rows * tile.vectors + rate.load * loads + rate.address * fetches + per_patch * patches
    )
    direct_reads = rate.patch_read * tile.rows + rate.weight_read * 4 * tile.vectors
    reads = np.where(staged, rate.local_read * (loads + 2 * fetches), direct_reads)
    traffic = rate.byte * fragments * FRAGMENT_BYTES * tile.slices
    return instructions, np.cbrt((warps * instructions / 4) ** 3 + (warps * reads) ** 3 + traffic**3)
