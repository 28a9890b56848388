"""Winograd convolution F(m x m, 3 x 3), and the cost model that chooses m or declines."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from graphdsl.nodes import Array, Convolution, derive

from ..function import require
from ..views import View
from .convolution import GemmFunction
from .kernel_function import Fields, Launch, Linker, functions
from .memory import CACHE_LINE, round_up
from .panels import Panels
from .window_function import POINTER_BYTES

# Each m interpolates at 0, infinity and plus and minus these. Reciprocal pairs keep rounding errors small.
_POINTS = {2: (1,), 4: (2 / 3, 3 / 2), 6: (1 / 2, 1, 2)}

# Fitted on two Zen 5 cores. Nothing here may depend on the number of threads, or the answer would.
_WEIGHT_BYTES_PER_CYCLE = 5
_TRANSFORM_CYCLES_PER_POINT = 4.5
_BLOCK_BYTES = 1000 << 10
_WEIGHT_SHARE = 4
_FEWEST = 4.5
_BY_PANELS = 3.9
_SIX = 1.15


@functions.register(Convolution)
class WinogradFunction(GemmFunction):
    def check(self) -> None:
        require(self.node.method in (None, "winograd"), f"the method {self.node.method!r} was asked for")
        self.require_no_prologue()
        require(self.inputs[1].shape[2:] == (3, 3), "Winograd's method needs a 3x3 kernel")
        super().check()
        require(self.window.stride == self.window.dilation == (1, 1), "Winograd's method needs no stride or dilation")
        require(self.x[1] >= self.device.lanes, "Winograd's method needs a vector of channels")
        self.m = min(_POINTS, key=self._cycles)
        direct = self._gemm_cycles(self.pixels, 9) * (0.55 if self.panels.takes_half_floats(self.window) else 1)
        require(self.node.method or self._cycles(self.m) < direct, "the direct method is faster")

    def __str__(self) -> str:
        return f"{super().__str__()} F({self.m}, 3)"

    def _tiles(self, m: int) -> int:
        return self.y[0] * -(-self.y[2] // m) * -(-self.y[3] // m)

    def _gemm_cycles(self, rows: int, taps: int) -> float:
        """Multiplying and fetching the weights overlap, but not perfectly."""
        weights = taps * self.panels.channels * self.panels.padded_filters
        multiplying, fetching = rows * weights / self.device.lanes / 2, 4 * weights / _WEIGHT_BYTES_PER_CYCLE
        return max(multiplying, fetching) + 0.2 * min(multiplying, fetching)

    def _cycles(self, m: int) -> float:
        points, tiles = (m + 2) ** 2, self._tiles(m)
        vectors = (self.x[1] + self.panels.padded_filters) / self.device.lanes
        return (self._gemm_cycles(tiles, points) + tiles * points * vectors * _TRANSFORM_CYCLES_PER_POINT) * (_SIX if m == 6 else 1)

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        panels, lanes, m = self.panels, self.device.lanes, self.m
        points, tiles, channels = (m + 2) ** 2, self._tiles(m), round_up(self.x[1], lanes)
        blocks = self._blocks(tiles, points * (channels + panels.width) * 4)
        block = -(-tiles // blocks)
        # An odd number of cache lines from plane to plane spreads a tile's points over the cache.
        input_plane, product_plane = (round_up(block * width, 16) | 16 for width in (channels, panels.width))
        inputs_offset = round_up(block * POINTER_BYTES, CACHE_LINE)
        products_offset = inputs_offset + points * input_plane * 4
        weights = linker.constant(derive(_pack, panels, self.parameters[0], m))
        fields = {
            "window": self.window_fields(linker, inputs[0]),
            "panels": panels.fields(linker, weights, self.parameters[1:], points, panels.channels),
            "epilogue": self.epilogue_fields(linker, inputs, output),
            "transforms": _transforms(m),
            "tile": m,
            "blocks": blocks,
            "input_plane": input_plane,
            "product_plane": product_plane,
            "inputs_offset": inputs_offset,
            "products_offset": products_offset,
        }
        scratch = products_offset + points * product_plane * 4
        return Launch("winograd", fields, blocks * panels.count, self._cycles(m), scratch)

    def _blocks(self, tiles: int, tile_bytes: int) -> int:
        """Each block reads all the weights again, so the more there are of them, the larger a block is."""
        panels, threads = self.panels, self.device.threads
        weight_bytes = 4 * (self.m + 2) ** 2 * panels.channels * panels.padded_filters
        largest = max(max(_BLOCK_BYTES, weight_bytes // _WEIGHT_SHARE) // tile_bytes, _FEWEST * panels.tile_height)
        blocks = int(-(-tiles // largest))
        by_panels = panels.padded_filters > _BY_PANELS * tiles and panels.divide_among(threads)
        return 1 if by_panels and blocks <= threads else min(tiles, round_up(blocks, threads))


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

    def padded(values: object, *shape: int) -> object:
        array = np.asarray(values)
        return np.pad(array, [(0, full - size) for full, size in zip(shape, array.shape, strict=True)]).tolist()

    return {
        "point": padded(points, 3),
        "all_pairs": padded(all_pairs, 4),
        "other_pairs": padded([other[::-1] for other in others], 3, 3),
        "origin": 1 / all_pairs[0],
        "output": padded(np.vander(points, m, increasing=True).T / divisors, 6, 3),
    }


def _pack(panels: Panels, weights: Array, m: int) -> Array:
    """Each filter's values at the points, ordered as the kernel takes them: by column, then by row."""
    finite = [0, *(sign * point for point in _POINTS[m] for sign in (1, -1))]
    values = np.vstack([np.vander(finite, 3, increasing=True), [0, 0, 1]])
    return panels.pack(weights, True, values.astype(np.float32))
