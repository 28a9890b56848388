"""Padding, which backends can run as a concatenation of views."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import checks
from .errors import GraphError
from .gather import take
from .graph import Graph
from .movement import Concat, element_of, filled, resized
from .node import Node, Tensor
from .tensor_info import Array, Shape, TensorInfo


@dataclass(frozen=True, eq=False)
class Pad(Node):
    """Extends each of `axes` (by default all) with `value`, or with its own elements.

    The `mode` is "constant", "edge", "reflect", "symmetric" or "wrap", as in `numpy.pad`.
    `pads` holds a (before, after) pair for each axis, or, as in ONNX, all the befores and then all the
    afters. Beside quantised data, `value` is a real value.
    """

    pads: Sequence[Sequence[int]] | Sequence[int]
    value: float = 0
    mode: str = field(default="constant", kw_only=True)
    axes: Sequence[int] | None = field(default=None, kw_only=True)

    def specialise(self, x: TensorInfo) -> Pad:
        """The concrete form has a pair for every axis."""
        checks.choice("mode", self.mode, ("constant", "edge", "reflect", "symmetric", "wrap"))
        element_of(x, self.value)
        axes = range(x.rank) if self.axes is None else checks.axes(self.axes, x.rank)
        given = _as_pairs(self.pads)
        if len(given) != len(axes) or any(len(pair) != 2 for pair in given):
            raise GraphError(f"expected a before and an after for each of {len(axes)} axes, got {self.pads}")
        by_axis = dict(zip(axes, given, strict=True))
        pairs = tuple(by_axis.get(axis, (0, 0)) for axis in range(x.rank))
        for size, pair in zip(x.shape, pairs, strict=True):
            if any(pair) and not size and self.mode != "constant":
                raise GraphError(f"an axis of size {size} is too short to pad by {pair} in mode {self.mode!r}")
        return self.updated(pads=pairs, axes=None)

    @property
    def pairs(self) -> list[Shape]:
        return _as_pairs(self.pads)

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x.with_shape(tuple(size + sum(pair) for size, pair in zip(x.shape, self.pairs, strict=True)))

    def reference(self, x: Array) -> Array:
        options: dict[str, Any] = {"constant_values": self.value} if self.mode == "constant" else {}
        return np.pad(x, np.array(self.pairs), **options, mode=self.mode) if x.ndim else x  # type: ignore[call-overload]

    def expand(self, graph: Graph, x: Tensor) -> Tensor:
        for axis, (before, after) in reversed(list(enumerate(self.pairs))):
            parts = [x]
            if before:
                parts.insert(0, self._border(graph, x, axis, before, at_front=True))
            if after:
                parts.append(self._border(graph, x, axis, after, at_front=False))
            if before or after:
                x = graph.add(Concat(axis, name=self.name), *parts)
        return x

    define_quantized = expand

    def _border(self, graph: Graph, x: Tensor, axis: int, width: int, at_front: bool) -> Tensor:
        if self.mode == "constant":
            return filled(graph, x.info.with_shape(resized(x.shape, axis, width)), self.value, self.name)
        sources = self.sources(x.shape, axis)
        return take(graph, x, sources[:width] if at_front else sources[-width:], axis, self.name)

    def sources(self, shape: Shape, axis: int) -> Array:
        """The index that each of the output's along `axis` copies, or -1 for `value`."""
        options: dict[str, Any] = {"constant_values": -1} if self.mode == "constant" else {}
        return np.asarray(np.pad(np.arange(shape[axis]), self.pairs[axis], self.mode, **options))  # type: ignore[call-overload]


def _as_pairs(pads: object) -> list[Shape]:
    if isinstance(pads, tuple) and all(isinstance(pair, tuple) for pair in pads):
        return [checks.integers("pads", pair, minimum=0) for pair in pads]
    flat = checks.integers("pads", pads, minimum=0)
    count = (len(flat) + 1) // 2
    return [flat[axis::count] for axis in range(count)]
