"""The ways in which a direct convolution finds its input."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from graphdsl.cython_kernels.arguments import Source
from graphdsl.nodes import Array, Window
from graphdsl.nodes.sizes import round_up


class Staging(NamedTuple):
    """The copy that is made for a block of pixels: how many lines, and the words in a line and in a pixel."""

    lines: int = 0
    line: int = 0
    pixel: int = 0


@dataclass(frozen=True)
class Reading:
    """Through a pointer for each tap of each pixel, straight from the tensor.

    The tile takes `taps` runs of `depth` words. `words` are those of one group in one pixel.
    """

    window: Window
    words: int
    groups: int

    source: ClassVar[Source] = Source.IN_PLACE
    takes_whole_rows: ClassVar[bool] = False

    @property
    def taps(self) -> int:
        return self.window.kernel[0] * self.window.kernel[1]

    @property
    def depth(self) -> int:
        return self.words

    def pointers(self, block: int) -> int:
        return block * self.taps

    def tap_offsets(self, block: int) -> Array:
        return np.zeros(self.taps)

    def staging(self, block: int) -> Staging:
        return Staging()


@dataclass(frozen=True)
class ThroughPrologue(Reading):
    """From a copy of a pointwise convolution's block, which its prologue makes."""

    source: ClassVar[Source] = Source.PROLOGUE

    def staging(self, block: int) -> Staging:
        pixel = round_up(self.words * self.groups, 16) | 16  # an odd number of cache lines, which spreads them
        return Staging(block, pixel, pixel)


@dataclass(frozen=True)
class PaddedRows(Reading):
    """From a padded copy of the image rows under a block, so that a tap can be a whole row of the kernel."""

    source: ClassVar[Source] = Source.PADDED_ROWS
    takes_whole_rows: ClassVar[bool] = True

    @property
    def _columns_in_a_tap(self) -> int:
        return self.window.kernel[1] if self.groups == self.window.dilation[1] == 1 else 1

    @property
    def taps(self) -> int:
        return super().taps // self._columns_in_a_tap

    @property
    def depth(self) -> int:
        return self.words * self._columns_in_a_tap

    def pointers(self, block: int) -> int:
        return block

    def tap_offsets(self, block: int) -> Array:
        (rows, columns), (down, across), staging = self.window.kernel, self.window.dilation, self.staging(block)
        row, column = np.ogrid[:rows, : columns // self._columns_in_a_tap]
        return np.ravel(row * down * staging.line + column * across * staging.pixel)

    def staging(self, block: int) -> Staging:
        window, pixel = self.window, self.words * self.groups
        lines = (block // window.output[1] - 1) * window.stride[0] + (window.kernel[0] - 1) * window.dilation[0] + 1
        return Staging(lines, _padded_width(window) * pixel, pixel)


@dataclass(frozen=True)
class Columns(Reading):
    """From a transposed copy of the planes' rows under each output row, in which a whole window is one run."""

    source: ClassVar[Source] = Source.COLUMNS
    takes_whole_rows: ClassVar[bool] = True

    @property
    def taps(self) -> int:
        return 1

    @property
    def depth(self) -> int:
        return self.words * super().taps

    def staging(self, block: int) -> Staging:
        pixel = self.words * self.window.kernel[0]
        return Staging(block // self.window.output[1], _padded_width(self.window) * pixel, pixel)


def _padded_width(window: Window) -> int:
    return window.pads[1] + window.size[1] + window.pads[3]
