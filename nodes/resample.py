"""Separable weighted sums of neighbours, the primitive under every kind of resize."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from . import checks
from .composite import Parts
from .errors import GraphError
from .gather import take
from .graph import Graph
from .movement import resized
from .node import Node, Tensor
from .program import apply
from .reduction import Reduce
from .tensor_info import FLOAT32, Array, TensorInfo, as_dtype

BLENDED_INTEGERS = tuple(map(np.dtype, ("uint8", "int8", "uint16", "int16")))
"""The integers that float32 holds with room for a fraction."""


class Taps(NamedTuple):
    """Along one axis, output `i` is the sum of `weights[i]` times the run of elements that begins at `starts[i]`."""

    starts: Array
    weights: Array

    @staticmethod
    def reading(indices: Array, weights: Array, size: int) -> Taps:
        """From a row of indices and a row of weights for each output. An index may occur several times."""
        first = np.where(weights != 0, indices, size).min(axis=1, initial=size)
        count = int((np.where(weights != 0, indices, 0).max(axis=1, initial=0) - first).max(initial=0)) + 1
        starts = np.minimum(first, size - count)
        runs = np.zeros((len(indices), count))
        np.add.at(runs, (np.arange(len(runs))[:, None], (indices - starts[:, None]).clip(0, count - 1)), weights)
        return Taps(starts, runs)

    @staticmethod
    def identity(size: int) -> Taps:
        return Taps(np.arange(size), np.ones((size, 1)))

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    @property
    def selects(self) -> bool:
        """Whether each output is a copy of one element."""
        return self.width == 1 and bool((self.weights == 1).all())

    def apply(self, x: Array, axis: int, dtype: DTypeLike) -> Array:
        total = np.array(-0.0, dtype)
        for tap, weights in enumerate(self.weights.astype(dtype).T):
            weights = weights.reshape(-1, *[1] * (x.ndim - 1 - axis))
            total = np.where(weights == 0, total, total + weights * x.take(self.starts + tap, axis))
        return total


@dataclass(frozen=True, eq=False)
class Resample(Node):
    """Applies `Taps` along each of `axes` in turn. The inputs after the first are each axis's starts and weights.

    An element with a weight of zero is not read, so it cannot spread a NaN. Integers are blended in float32, one
    product and one sum after another, and then round ties to even and saturate: every backend gives the same.
    """

    axes: Sequence[int]
    dtype: DTypeLike | None = None

    def specialise(self, x: TensorInfo, *tables: TensorInfo) -> Resample:
        dtype = x.dtype if self.dtype is None else as_dtype(self.dtype)
        return self.updated(axes=checks.axes(self.axes, x.rank), dtype=dtype)

    def infer(self, x: TensorInfo, *tables: TensorInfo) -> TensorInfo:
        if x.quantization or not self.axes or len(tables) != 2 * len(self.axes):
            raise GraphError(f"expected plain numbers, and starts and weights for each of the axes {self.axes}")
        shape = x.shape
        for axis, starts, weights in zip(self.axes, tables[::2], tables[1::2], strict=True):
            if starts.dtype.kind != "i" or weights.rank != 2 or starts.shape != weights.shape[:1]:
                raise GraphError(f"expected an integer start for each row of weights, got {starts} and {weights}")
            shape = resized(shape, axis, starts.size)
        return TensorInfo(shape, np.dtype(self.dtype))

    def taps(self, x: TensorInfo | Array, tables: Sequence[Any]) -> dict[int, Taps]:
        """By axis, in the order in which they apply, given the values of the inputs after `x`."""
        by_axis = dict(zip(self.axes, map(Taps, tables[::2], tables[1::2]), strict=True))
        for axis, taps in by_axis.items():
            if not taps.width or not ((taps.starts >= 0) & (taps.starts <= x.shape[axis] - taps.width)).all():
                raise GraphError(f"{self}: runs of {taps.width} must lie within axis {axis} of {x.shape}")
        return by_axis

    def reference(self, x: Array, *tables: Array) -> Array:
        dtype = x.dtype if self.dtype is None else np.dtype(self.dtype)
        working = np.float64 if x.dtype.kind == dtype.kind == "f" else np.float32
        for axis, taps in self.taps(x, tables).items():
            x = x.take(taps.starts, axis) if taps.selects else taps.apply(x, axis, working)
        if x.dtype.kind == "f" and dtype.kind in "iu":
            limits = np.iinfo(dtype.name)
            x = np.rint(x).clip(limits.min, limits.max)
        return x.astype(dtype)

    def expand(self, graph: Graph, x: Tensor, *tables: Tensor) -> Tensor | None:
        """Gathers where it only selects, and otherwise fewer axes at a time."""
        if any(table.value is None for table in tables):
            return None
        by_axis = self.taps(x.info, [table.value for table in tables])
        if len(self.axes) <= 2 and x.dtype == self.dtype and all(taps.selects for taps in by_axis.values()):
            for axis, taps in by_axis.items():
                x = take(graph, x, taps.starts, axis, self.name)
            return x
        if len(self.axes) == 1:
            return self._by_gathering(graph, x, *by_axis.popitem()) if x.dtype == self.dtype == np.float64 else None
        count = 2 if len(self.axes) > 2 else 1
        is_exact = all(by_axis[axis].selects for axis in self.axes[:count])
        between = FLOAT32 if x.dtype in BLENDED_INTEGERS and not is_exact else x.dtype
        x = graph.add(replace(self, axes=self.axes[:count], dtype=between), x, *tables[: 2 * count])
        return graph.add(replace(self, axes=self.axes[count:]), x, *tables[2 * count :])

    def _by_gathering(self, graph: Graph, x: Tensor, axis: int, taps: Taps) -> Tensor:
        parts, shape = Parts(graph, self.name), resized(x.shape, axis, len(taps.starts))
        lines = parts.reshape(x, math.prod(shape[:axis]), x.shape[axis], math.prod(shape[axis + 1 :]))
        runs = take(graph, lines, np.add.outer(np.arange(taps.width), taps.starts), 1, self.name)
        weights = parts.constant(taps.weights.T[..., None], x.dtype)
        terms = parts.compute(
            lambda value, weight: apply("select", weight, value * weight, 0), runs, weights, like=x.info
        )
        return parts.reshape(parts.add(Reduce("sum", (1,)), terms), *shape)
