"""The ways in which a direct convolution finds its input."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphdsl.cython_kernels.arguments import Source
from graphdsl.nodes import Array, Window

from .kernel_function import Fields


@dataclass(frozen=True)
class Reading:
    """Through a pointer for each tap of each pixel, straight from the tensor.

    The tile takes `taps` runs of `depth` words, over weights that are packed `by_tap`, or else by channel.
    """

    window: Window
    words: int
    """Of one group in one pixel."""
    groups: int

    source: ClassVar[Source] = Source.IN_PLACE

    @property
    def taps(self) -> int:
        return self.window.kernel[0] * self.window.kernel[1]

    @property
    def depth(self) -> int:
        return self.words

    @property
    def by_tap(self) -> bool:
        return True

    def pointers(self, block: int) -> int:
        return block * self.taps

    def tap_offsets(self, block: int) -> Array:
        return np.zeros(self.taps)

    def staging(self, block: int) -> Fields:
        """The sizes of what is copied for a block of pixels."""
        return _staging(0, 0, 0, 0)


@dataclass(frozen=True)
class ThroughPrologue(Reading):
    """From a copy of a pointwise convolution's block, which its prologue makes."""

    source: ClassVar[Source] = Source.PROLOGUE

    def staging(self, block: int) -> Fields:
        pixel = -(-self.words * self.groups // 16) * 16 | 16  # an odd number of lines spreads pixels over the cache
        return _staging(1, block, pixel, pixel)


@dataclass(frozen=True)
class PaddedRows(Reading):
    """From a padded copy of the image rows under a block, with the channels in one plane or in one each."""

    planes: int = 1

    source: ClassVar[Source] = Source.PADDED_ROWS

    @property
    def _columns_in_a_tap(self) -> int:
        return self.window.kernel[1] if self.groups == self.window.dilation[1] == 1 else 1

    @property
    def taps(self) -> int:
        return self.planes * super().taps // self._columns_in_a_tap

    @property
    def depth(self) -> int:
        return self.words // self.planes * self._columns_in_a_tap

    @property
    def by_tap(self) -> bool:
        return self.planes == 1

    def pointers(self, block: int) -> int:
        return block

    def tap_offsets(self, block: int) -> Array:
        (rows, columns), (down, across), sizes = self.window.kernel, self.window.dilation, self.staging(block)
        plane, row, column = np.ogrid[: self.planes, :rows, : columns // self._columns_in_a_tap]
        lines = plane * sizes["staged_lines"] + row * down
        return np.ravel(lines * sizes["staged_line"] + column * across * sizes["staged_pixel"])

    def staging(self, block: int) -> Fields:
        window, pixel = self.window, self.words * self.groups // self.planes
        lines = -(-(block - 1) // window.output[1]) * window.stride[0] + (window.kernel[0] - 1) * window.dilation[0] + 1
        return _staging(self.planes, lines, (window.pads[1] + window.size[1] + window.pads[3]) * pixel, pixel)


def _staging(planes: int, lines: int, line: int, pixel: int) -> Fields:
    return {"staged_planes": planes, "staged_lines": lines, "staged_line": line, "staged_pixel": pixel}
