"""The geometry of a sliding window, shared by convolution and pooling on every backend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from . import checks
from .errors import GraphError
from .sizes import ceil_div
from .tensor_info import Array, Shape

Sizes: TypeAlias = int | Sequence[int]
"""One number for both axes, or (height, width)."""
Padding: TypeAlias = int | str | Sequence[int]
"""One number, (height, width), (top, left, bottom, right), "same", "same_lower" or "valid"."""

LARGEST_PARAMETER = 2**20

_known: dict[str, Window] = {}


def pair(what: str, value: Sizes, minimum: int = 1) -> Shape:
    both = value if isinstance(value, (tuple, list)) else (value, value)
    sizes = checks.integers(what, both, minimum, LARGEST_PARAMETER)
    if len(sizes) != 2:
        raise GraphError(f"{what} must be one number or (height, width), got {value}")
    return sizes


@dataclass(frozen=True)
class Window:
    """A window over an image of `size`. Every field is (height, width) but `pads`, which has four sides."""

    size: Shape
    kernel: Shape
    stride: Shape
    dilation: Shape
    pads: Shape
    output: Shape

    @staticmethod
    def over(
        size: Shape, kernel: Sizes, stride: Sizes, padding: Padding, dilation: Sizes, ceil_mode: bool = False
    ) -> Window:
        """Each layer asks several times. The key is text, as 1, 1.0 and True are equal but not all are sizes."""
        key = repr((size, kernel, stride, padding, dilation, ceil_mode))
        if (window := _known.get(key)) is None:
            if len(_known) > 1024:
                _known.clear()
            window = _known[key] = Window._work_out(size, kernel, stride, padding, dilation, ceil_mode)
        return window

    @staticmethod
    def _work_out(
        size: Shape, kernel: Sizes, stride: Sizes, padding: Padding, dilation: Sizes, ceil_mode: bool
    ) -> Window:
        kernel, stride, dilation = pair("kernel", kernel), pair("stride", stride), pair("dilation", dilation)
        extent = tuple((k - 1) * d + 1 for k, d in zip(kernel, dilation, strict=True))
        pads = _resolve_padding(padding, size, extent, stride)
        output = []
        for axis in range(2):
            room = size[axis] + pads[axis] + pads[axis + 2] - extent[axis]
            steps = ceil_div(room, stride[axis]) if ceil_mode else room // stride[axis]
            if ceil_mode and steps * stride[axis] >= size[axis] + pads[axis]:
                steps -= 1  # a window may not start beyond the image
            if steps < 0:
                raise GraphError(f"a window spanning {extent} does not fit an image of {size} with pads {pads}")
            output.append(steps + 1)
        return Window(size, kernel, stride, dilation, pads, tuple(output))

    @property
    def reach(self) -> Shape:
        """The pads before the image, and after it those that the last windows meet."""
        return *self.pads[:2], *(max(0, int(self.positions(axis).max()) + 1 - self.size[axis]) for axis in range(2))

    def positions(self, axis: int) -> Array:
        """The coordinate that each (output, tap) reads along an axis. Outside the image is padding."""
        starts = np.arange(self.output[axis]) * self.stride[axis] - self.pads[axis]
        return np.add.outer(starts, np.arange(self.kernel[axis]) * self.dilation[axis])

    def counts(self, axis: int, include_padding: bool) -> Array:
        """How many taps of each output lie in the image, or in it and its declared padding."""
        before, after = self.pads[axis::2] if include_padding else (0, 0)
        positions = self.positions(axis)
        return np.asarray(((positions >= -before) & (positions < self.size[axis] + after)).sum(axis=1))

    def taps(self, images: Array, fill: float) -> Iterator[tuple[int, int, Array]]:
        """Each kernel row and column, with the (N, C, H', W') values that it meets."""
        bordered = np.pad(images, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
        rows, columns = (np.clip(self.positions(axis), -1, self.size[axis]) + 1 for axis in range(2))
        for ky, kx in np.ndindex(self.kernel):
            yield ky, kx, bordered[:, :, rows[:, ky, None], columns[:, kx]]


def _resolve_padding(padding: Padding, size: Shape, extent: Shape, stride: Shape) -> Shape:
    if not isinstance(padding, str) or padding not in ("same", "same_lower"):
        return explicit_padding(padding)
    totals = [max(0, (ceil_div(n, s) - 1) * s + e - n) for n, e, s in zip(size, extent, stride, strict=True)]
    return split_padding(totals, padding)


def split_padding(totals: Sequence[int], padding: Padding) -> Shape:
    """The pads before each axis and then after each. "same" puts an odd one after, and "same_lower" before."""
    smaller, larger = [t // 2 for t in totals], [t - t // 2 for t in totals]
    return (*smaller, *larger) if padding == "same" else (*larger, *smaller)


def explicit_padding(padding: Padding) -> Shape:
    """The four sides of a padding that does not depend on the image."""
    if isinstance(padding, str):
        checks.choice("padding", padding, ("same", "same_lower", "valid"))
        return (0, 0, 0, 0)
    pads = checks.integers("padding", padding if isinstance(padding, tuple) else (padding,) * 4, 0, LARGEST_PARAMETER)
    if len(pads) not in (2, 4):
        raise GraphError(f"padding must be one number, (height, width) or (top, left, bottom, right), got {pads}")
    return pads * (4 // len(pads))
