"""The ways to tile a convolution's matrix product, and a model of how long each takes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product as combinations
from typing import NamedTuple

from .kernel import Build, Grid, ceil_div
from .limits import Limits

FILTER_BLOCK = 32
_FRAGMENT_BYTES = 16


class Tile(NamedTuple):
    """See convolution.cl for the meaning of each number."""

    rows: int
    vectors: int
    down: int
    across: int
    steps: int
    stages: int
    slices: int
    splits: int

    @property
    def group_size(self) -> int:
        return self.down * self.across * self.slices

    @property
    def pixels(self) -> int:
        return self.rows * self.down

    @property
    def round_steps(self) -> int:
        return self.steps * self.slices


@dataclass(frozen=True)
class Product:
    """(pixels x depth) patches by (depth x filters) weights, for each group."""

    groups: int
    pixels: int
    filters: int
    depth: int
    tensor_cores: bool
    gathers: bool
    """Whether patches are collected an element at a time."""
    asynchronous: bool
    """Whether patches reach local memory without passing through registers."""

    @property
    def lanes(self) -> int:
        return 8 if self.tensor_cores else 4

    @property
    def parts(self) -> int:
        return 4 if self.tensor_cores else 1

    @property
    def steps(self) -> int:
        return ceil_div(self.depth, self.lanes * self.parts)

    def tile_filters(self, tile: Tile) -> int:
        return tile.across * tile.vectors * self.lanes

    def work_groups(self, tile: Tile) -> int:
        tiles = ceil_div(self.pixels, tile.pixels) * ceil_div(self.filters, self.tile_filters(tile))
        return self.groups * tiles * tile.splits

    def rounds(self, tile: Tile) -> int:
        return ceil_div(self.steps, tile.round_steps * tile.splits)

    def skew(self, tile: Tile) -> int:
        """Spare fragments after each step's patches, which spread a pixel's steps over the memory banks."""
        return max(self.parts, 8 // tile.round_steps) % 8

    def local_bytes(self, tile: Tile) -> int:
        filters = self.tile_filters(tile)
        fragments = tile.round_steps * ((tile.pixels + filters) * self.parts + self.skew(tile))
        sums = tile.slices * tile.pixels * filters if tile.slices > 1 else 0
        return max(tile.stages * fragments * _FRAGMENT_BYTES, sums * 4)

    def build(self, tile: Tile) -> Build:
        definitions = {"LANES": self.lanes, "LOCAL_BYTES": self.local_bytes(tile), "PATCH_SKEW": self.skew(tile)}
        convolve = Grid("convolve", self.work_groups(tile), tile.group_size)
        if tile.splits == 1:
            return Build(definitions, [convolve])
        vectors = self.groups * self.pixels * ceil_div(self.filters, self.lanes)
        join = Grid("join_splits", ceil_div(vectors, tile.group_size), tile.group_size)
        return Build(definitions, [convolve, join], tile.splits * vectors * self.lanes * 4)


@lru_cache(1024)
def ranked_tiles(product: Product, limits: Limits) -> list[Tile]:
    """The tiles that suit the device, the most promising first."""
    tiles = list(_tiles(product, limits))
    if limits.style == "local":
        tiles = [tile for tile in tiles if product.local_bytes(tile)] or tiles
    return sorted(tiles, key=lambda tile: _cycles(product, tile, limits))[:64]


def _tiles(product: Product, limits: Limits) -> Iterator[Tile]:
    local = limits.style != "registers"
    for shape in _shapes(product, limits):
        rows, vectors, down, across = shape
        for slices in 1, 2, 4, 8, 16, 32, 64:
            size = down * across * slices
            if size > min(limits.group_size, 512) or (slices > 1 and (not local or slices > product.steps)):
                break
            for steps, stages in _pipelines(product, shape, slices, local):
                tile = Tile(*shape, steps, stages, slices, 1)
                # Some drivers keep a few bytes of local memory for themselves.
                if product.local_bytes(tile) < limits.local_bytes and _registers(product, tile) <= min(
                    255, 65536 // size
                ):
                    yield tile
                    yield from _splits(product, tile, limits)


def _shapes(product: Product, limits: Limits) -> Iterator[tuple[int, int, int, int]]:
    """Rows, vectors, down and across, where no more than half of the tile would be wasted."""
    if product.tensor_cores:
        items = [(2, 1), (4, 1), (2, 2), (4, 2), (8, 1), (8, 2)]
        layouts = [(8, 4), (16, 4), (8, 8), (32, 4), (16, 8), (32, 8), (16, 16)]
    else:
        items = [(1, 1), (2, 1), (4, 1), (8, 1), (4, 2), (8, 2)]
        layouts = [
            (1, 1),
            (1, 2),
            (1, 8),
            (4, 4),
            (4, 8),
            (8, 8),
            (16, 4),
            (16, 8),
            (8, 16),
            (32, 4),
            (32, 8),
            (16, 16),
        ]
    for (rows, vectors), (down, across) in combinations(items, layouts):
        fits_pixels = rows * down < 2 * product.pixels or (rows, down) == (items[0][0], layouts[0][0])
        fits_filters = vectors * across * product.lanes <= max(2 * product.filters - 1, FILTER_BLOCK)
        if fits_pixels and fits_filters and (down * across > 1 or limits.group_size < 2):
            yield rows, vectors, down, across


def _pipelines(
    product: Product, shape: tuple[int, int, int, int], slices: int, local: bool
) -> Iterator[tuple[int, int]]:
    """Steps and stages."""
    _, vectors, down, across = shape
    useful = [steps for steps in (1, 2, 4, 8) if (steps - 1) * slices < product.steps]
    yield from ((steps, 0) for steps in useful if steps <= 4)
    if local and across * vectors * product.lanes % FILTER_BLOCK == 0:
        for steps in useful:
            fragments = steps * slices * product.parts
            if (fragments >= 4 or steps == useful[-1]) and down * across >= steps * product.parts:
                yield from ((steps, stages) for stages in ((2, 3, 4) if product.asynchronous else (2,)))


def _splits(product: Product, tile: Tile, limits: Limits) -> Iterator[Tile]:
    rounds, groups = product.rounds(tile), product.work_groups(tile)
    if groups < 3 * limits.units and tile.group_size >= 32:
        for splits in 2, 3, 4, 6, 8, 12, 16, 32:
            if rounds >= 2 * splits and groups * splits <= 8 * limits.units:
                yield tile._replace(splits=splits)


def _registers(product: Product, tile: Tile) -> int:
    operands = 4 * (tile.rows + 4 * tile.vectors) * (1 if tile.stages else tile.steps)
    return 28 + tile.rows * tile.vectors * product.lanes + operands


def _cycles(product: Product, tile: Tile, limits: Limits) -> float:
    filters, rounds = product.tile_filters(tile), product.rounds(tile)
    warps = ceil_div(tile.group_size, 32)
    groups = ceil_div(product.work_groups(tile), limits.units)
    resident = min(65536 // (_registers(product, tile) * warps * 32), 64 // warps, 32)
    resident = max(1, min(resident, 200_000 // max(product.local_bytes(tile), 1)))

    arithmetic = tile.rows * tile.vectors * (24 if product.tensor_cores else 16)
    fetched = (tile.pixels + filters) * product.parts / (tile.down * tile.across) if tile.stages else 0
    patches = fetched * tile.pixels / (tile.pixels + filters) if tile.stages else tile.rows
    loads = tile.rows + 4 * tile.vectors
    issue = arithmetic + 2 * loads + 4 * fetched + patches * (12 * product.lanes if product.gathers else 6)
    cache = 3 * loads + 8 * fetched if tile.stages else 4 * loads + 4 * tile.rows
    traffic = (tile.pixels + filters) * product.parts * _FRAGMENT_BYTES * tile.slices / 32
    per_step = (warps * issue / 4) ** 3 + (warps * cache) ** 3 + traffic**3
    ending = 60 + tile.rows * tile.vectors * product.lanes * (4 if tile.slices == 1 else 6)
    busy = groups * (rounds * tile.steps * per_step ** (1 / 3) + warps * ending / 4 + 30)

    wait = 700 / max(tile.stages - 1, 1)
    work = 1.5 * tile.steps * issue
    per_round = max(wait, work) + 60 if tile.stages and product.asynchronous else wait + work
    waiting = ceil_div(groups, resident) * (rounds * per_round + 1200 + 2 * ending + 10 * tile.slices)
    joined = product.groups * product.pixels * product.filters * tile.splits * 8 / (24 * limits.units)
    return float((busy**2 + waiting**2) ** 0.5 + (5000 + joined if tile.splits > 1 else 0))
