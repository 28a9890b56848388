"""The ways to tile a convolution's matrix product, and the sizes that follow from each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from itertools import product as combinations
from typing import Any, NamedTuple

import numpy as np

from graphdsl.nodes import Array
from graphdsl.nodes.sizes import ceil_div

from .kernel import Build, Grid
from .limits import Limits

FILTER_BLOCK = 32
FRAGMENT_BYTES = 16

# (rows, vectors) of a work item and (down, across) of a tile, for plain arithmetic and for the tensor cores.
_ITEMS = {
    False: [(1, 1), (2, 1), (4, 1), (8, 1), (2, 2), (4, 2), (6, 2), (8, 2), (8, 3)],
    True: [(2, 1), (4, 1), (8, 1), (2, 2), (4, 2), (6, 2), (8, 2), (2, 3), (4, 3), (2, 4), (4, 4)],
}
_LAYOUTS = {
    False: [(1, 1), (1, 2), (1, 8), (4, 4), (4, 8), (8, 8), (16, 4), (16, 8), (8, 16), (32, 4), (32, 8), (16, 16)],
    True: [(8, 4), (16, 4), (8, 8), (32, 4), (16, 8), (32, 8), (16, 16)],
}
_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 32)


class Tile(NamedTuple):
    """convolution.cl explains the numbers. With an array in each field, this stands for many tiles at once."""

    rows: Any
    vectors: Any
    down: Any
    across: Any
    steps: Any
    stages: Any
    slices: Any
    splits: Any

    @property
    def group_size(self) -> Any:
        return self.down * self.across * self.slices

    @property
    def pixels(self) -> Any:
        return self.rows * self.down

    @property
    def round_steps(self) -> Any:
        return self.steps * self.slices


@dataclass(frozen=True)
class Product:
    """(pixels x depth) patches by (depth x filters) weights, for each group."""

    groups: int
    pixels: int
    filters: int
    channels: int
    taps: int
    tensor_cores: bool
    asynchronous: bool
    """Whether patches can reach local memory without passing through registers."""

    @property
    def lanes(self) -> int:
        return 8 if self.tensor_cores else 4

    @property
    def parts(self) -> int:
        return 4 if self.tensor_cores else 1

    @property
    def steps(self) -> int:
        return ceil_div(self.channels * self.taps, self.lanes * self.parts)

    def tile_filters(self, tile: Tile) -> Any:
        return tile.across * tile.vectors * self.lanes

    def work_groups(self, tile: Tile) -> Any:
        tiles = ceil_div(self.pixels, tile.pixels) * ceil_div(self.filters, self.tile_filters(tile))
        return self.groups * tiles * tile.splits

    def rounds(self, tile: Tile) -> Any:
        return ceil_div(self.steps, tile.round_steps * tile.splits)

    def patch_pitch(self, tile: Tile) -> Any:
        """Fragments from one pixel to the next in local memory: an odd number of steps."""
        return (tile.round_steps | 1) * self.parts

    def local_bytes(self, tile: Tile) -> Any:
        filters = self.tile_filters(tile)
        fragments = tile.pixels * self.patch_pitch(tile) + tile.round_steps * filters * self.parts
        sums = (tile.slices > 1) * tile.slices * tile.pixels * filters
        return np.maximum(tile.stages * fragments * FRAGMENT_BYTES, sums * 4)

    def registers(self, tile: Tile) -> Any:
        """An estimate, for one work item."""
        operands = 4 * (tile.rows + 4 * tile.vectors) * np.where(tile.stages, 1, tile.steps)
        return 28 + tile.rows * tile.vectors * self.lanes + operands

    def build(self, tile: Tile) -> Build:
        definitions = {
            "LANES": self.lanes,
            "LOCAL_BYTES": self.local_bytes(tile),
            "PATCH_PITCH": self.patch_pitch(tile),
        }
        convolve = Grid("convolve", self.work_groups(tile), tile.group_size)
        if tile.splits == 1:
            return Build(definitions, [convolve])
        vectors = self.groups * self.pixels * ceil_div(self.filters, self.lanes)
        join = Grid("join_splits", ceil_div(vectors, tile.group_size), tile.group_size)
        return Build(definitions, [convolve, join], tile.splits * vectors * self.lanes * 4)


def suitable_tiles(product: Product, limits: Limits) -> Array:
    """A row for each tile that the device can run, and that is not mostly empty."""
    table = _possible_tiles(product.tensor_cores, product.asynchronous, limits)
    tile = Tile(*table.T)
    filled = (
        (tile.pixels <= max(2 * product.pixels - 1, tile.pixels.min()))
        & (product.tile_filters(tile) <= max(2 * product.filters - 1, FILTER_BLOCK))
        & (tile.round_steps < 2 * product.steps)
        # Less than a cache sector of each pixel in a round wastes bandwidth, unless that is all there is.
        & ((tile.stages == 0) | (tile.round_steps * product.parts >= min(product.steps, 4)))
    )
    table = table[filled]
    if limits.style == "local" and (local := product.local_bytes(Tile(*table.T)) > 0).any():
        table = table[local]
    tile = Tile(*table.T)
    rounds, groups = product.rounds(tile), product.work_groups(tile)
    starves = (groups < 3 * limits.units) & (tile.group_size >= 32)
    return np.concatenate(
        [
            table[(splits == 1) | starves & (rounds >= 2 * splits) & (groups * splits <= 8 * limits.units)]
            * Tile(1, 1, 1, 1, 1, 1, 1, splits)
            for splits in _SPLITS
        ]
    )


@cache
def _possible_tiles(tensor_cores: bool, asynchronous: bool, limits: Limits) -> Array:
    stages = (0,) if limits.style == "registers" else (0, 2, 3, 4) if asynchronous else (0, 2)
    slices = (1,) if limits.style == "registers" else (1, 2, 4, 8, 16, 32, 64)
    choices = combinations(_ITEMS[tensor_cores], _LAYOUTS[tensor_cores], (1, 2, 4, 8), stages, slices)
    table = np.array([(*item, *layout, *rest, 1) for item, layout, *rest in choices])
    tile, product = Tile(*table.T), Product(1, 1, 1, 1, 1, tensor_cores, asynchronous)
    can_stage = (product.tile_filters(tile) % FILTER_BLOCK == 0) & (
        tile.down * tile.across >= tile.steps * product.parts
    )
    fits = (
        np.where(tile.stages, can_stage, tile.steps <= 4)
        & (tile.group_size <= min(limits.group_size, 512))
        & (product.local_bytes(tile) <= limits.local_bytes)
        & (product.registers(tile) <= np.minimum(255, 65536 // tile.group_size))
    )
    return np.asarray(table[fits])
