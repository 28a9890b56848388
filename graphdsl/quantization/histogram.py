"""The distribution of a tensor's values, and the range that quantises it best."""

from __future__ import annotations

import numpy as np

from graphdsl.nodes import Array

# A value's bin is the leading bits of its float32, so no range has to be known beforehand.
_DROPPED_BITS = 17
_BINS = 1 << (32 - _DROPPED_BITS)
_SHARES = np.geomspace(1, 1 / 64, 97)


class Histogram:
    def __init__(self) -> None:
        self.low = self.high = 0.0
        self._counts = np.zeros(_BINS, np.int64)

    def add(self, values: Array) -> None:
        """Count finite float32 values."""
        self.low, self.high = float(values.min(initial=self.low)), float(values.max(initial=self.high))
        self._counts += np.bincount(values.ravel("K").view(np.uint32) >> _DROPPED_BITS, minlength=_BINS)

    def least_squares_range(self) -> tuple[float, float]:
        """The range with the least sum of squared errors, from clipping to it and from rounding within it."""
        bins = np.flatnonzero(self._counts)
        bins = bins[bins % (_BINS // 2) != 0]  # zero is exact in any range
        centres = ((2 * bins + 1) << (_DROPPED_BITS - 1)).astype(np.uint32).view(np.float32)
        values, counts = centres.astype(np.float64).clip(self.low, self.high), self._counts[bins]
        lows, highs = self.low * _SHARES[:, None], self.high * _SHARES[:, None]
        below, above = (np.maximum(excess, 0) ** 2 @ counts for excess in (lows - values, values - highs))
        rounding = ((highs.T - lows) / 255) ** 2 / 12 * counts.sum()
        low, high = np.unravel_index(np.argmin(below[:, None] + above + rounding), rounding.shape)
        return lows[low].item(), highs[high].item()
