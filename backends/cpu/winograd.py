"""Winograd convolution with 3x3 kernels, and the cost model that chooses its tile or declines."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from graphdsl.nodes import Array, Convolution, Shape, derive
from graphdsl.nodes.sizes import ceil_div, round_up

from ..function import require
from ..views import View
from .convolution import GemmFunction
from .kernel_function import Fields, Launch, Linker, functions
from .memory import CACHE_LINE
from .panels import Panels
from .window_function import POINTER_BYTES

# Outputs of a tile, down and across. The larger it is, the fewer products and the more weights there are.
_TILES = ((1, 2), (2, 2), (2, 4), (4, 4), (6, 6))
# F(m, 3) interpolates at 0, infinity and plus and minus these. Reciprocal pairs keep rounding errors small.
_POINTS = {2: (1,), 4: (2 / 3, 3 / 2), 6: (1 / 2, 1, 2)}
_MOST_CHANNELS_FOR_SIX = 128  # its rounding errors are several times those of the others, and grow with the sum

# Fitted on two Zen 5 cores. Nothing that chooses the tile may depend on the number of threads, or the answer would.
_WEIGHT_BYTES_PER_CYCLE = 5
_TRANSFORM_CYCLES_PER_POINT = 4.5
_BLOCK_BYTES = 1000 << 10


@functions.register(Convolution)
class WinogradFunction(GemmFunction):
    def check(self) -> None:
        require(self.inputs[1].shape[2:] == (3, 3), "Winograd's method needs a 3x3 kernel")
        require(self.node.method in (None, "winograd"), f"the method {self.node.method!r} was asked for")
        self.require_no_prologue()
        super().check()
        require(self.window.stride == self.window.dilation == (1, 1), "Winograd's method needs no stride or dilation")
        require(self.panels.channels >= self.device.lanes, "Winograd's method needs a vector of channels")
        accurate = [size for size in _TILES if size[0] < 6 or self.panels.channels <= _MOST_CHANNELS_FOR_SIX]
        self.size = min(accurate, key=self._cycles)
        direct = self._gemm_cycles(self.pixels, 9) * (0.55 if self.panels.takes_half_floats(self.window) else 1)
        require(self.node.method or self._cycles(self.size) < direct, "the direct method is faster")

    def __str__(self) -> str:
        return "{} {}x{}".format(super().__str__(), *self.size)

    def _tiles(self, size: Shape) -> int:
        return self.y[0] * ceil_div(self.y[2], size[0]) * ceil_div(self.y[3], size[1])

    def _gemm_cycles(self, rows: int, taps: int) -> float:
        """Multiplying and fetching the weights overlap, but not perfectly."""
        weights = taps * self.panels.channels * self.panels.padded_filters
        multiplying, fetching = rows * weights / self.device.lanes / 2, 4 * weights / _WEIGHT_BYTES_PER_CYCLE
        return max(multiplying, fetching) + 0.2 * min(multiplying, fetching)

    def _cycles(self, size: Shape) -> float:
        points, tiles = _points(size), self._tiles(size)
        vectors = (self.x[1] + self.panels.padded_filters) / self.device.lanes
        cycles = self._gemm_cycles(tiles, points) + tiles * points * vectors * _TRANSFORM_CYCLES_PER_POINT
        return cycles * (1.15 if size[0] == 6 else 1)  # its transforms spill registers

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        panels, points, tiles = self.panels, _points(self.size), self._tiles(self.size)
        channels = round_up(panels.channels, self.device.lanes)
        blocks = self._blocks(tiles, points * (channels + panels.width) * 4)
        block = ceil_div(tiles, blocks)
        # An odd number of cache lines from plane to plane spreads a tile's points over the cache.
        input_plane, product_plane = (round_up(block * width, 16) | 16 for width in (channels, panels.width))
        inputs_offset = round_up(block * POINTER_BYTES, CACHE_LINE)
        products_offset = inputs_offset + points * input_plane * 4
        weights = linker.constant(derive(_pack, panels, self.parameters[0], self.size))
        fields = {
            "window": self.window_fields(linker, inputs[0]),
            "panels": panels.fields(linker, weights, self.parameters[1:], points, panels.channels),
            "epilogue": self.epilogue_fields(linker, inputs, output),
            "transforms": [_transforms(max(2, m)) for m in self.size],
            "tile": self.size,
            "blocks": blocks,
            "input_plane": input_plane,
            "product_plane": product_plane,
            "inputs_offset": inputs_offset,
            "products_offset": products_offset,
        }
        scratch = products_offset + points * product_plane * 4
        return Launch("winograd", fields, blocks * panels.count, self._cycles(self.size), scratch)

    def _blocks(self, tiles: int, tile_bytes: int) -> int:
        """Each block reads all the weights again, so the more there are of them, the larger a block is."""
        panels, threads = self.panels, self.device.threads
        weight_bytes = 4 * _points(self.size) * panels.channels * panels.padded_filters
        room = max(_BLOCK_BYTES, weight_bytes // 4)
        blocks = ceil_div(tiles, max(room // tile_bytes, 9 * panels.tile_height // 2))
        by_panels = panels.filters >= 4 * tiles and panels.divide_among(threads)
        return 1 if by_panels and blocks <= threads else min(tiles, round_up(blocks, threads))


def _points(size: Shape) -> int:
    return math.prod(m + 2 for m in size)


@cache
def _transforms(m: int) -> Fields:
    """The input and output transforms, which take over the divisors of Lagrange's interpolation.

    The polynomials are in the square of the variable, lowest power first, as the points come in pairs.
    """
    points = np.array(_POINTS[m], float)
    squares = points**2
    others = [np.atleast_1d(np.poly(np.delete(squares, pair))) for pair in range(len(points))]
    divisors = [2 * square * np.polyval(other, square) for square, other in zip(squares, others, strict=True)]
    all_pairs = np.poly(squares)[::-1]

    def padded(values: ArrayLike, *shape: int) -> object:
        array = np.asarray(values)
        return np.pad(array, [(0, full - size) for full, size in zip(shape, array.shape, strict=True)]).tolist()

    return {
        "point": padded(points, 3),
        "all_pairs": padded(all_pairs, 4),
        "other_pairs": padded([other[::-1] for other in others], 3, 3),
        "origin": 1 / all_pairs[0],
        "output": padded(np.vander(points, m, increasing=True).T / divisors, 6, 3),
    }


def _evaluation(m: int) -> Array:
    """The matrix that takes three weights, as a polynomial, to its values at the points."""
    if m == 1:
        return np.eye(3, dtype=np.float32)
    finite = [0, *(sign * point for point in _POINTS[m] for sign in (1, -1))]
    return np.vstack([np.vander(finite, 3, increasing=True), [0, 0, 1]]).astype(np.float32)


def _pack(panels: Panels, weights: Array, size: Shape) -> Array:
    return panels.pack(weights, transforms=[_evaluation(m) for m in size])
