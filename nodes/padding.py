"""Padding, which backends run as a concatenation of views."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import checks
from .errors import GraphError
from .graph import Graph
from .movement import Broadcast, Concat, Slice, resized
from .node import Constant, Node, Tensor
from .tensor_info import Array, Shape, TensorInfo


@dataclass(frozen=True, eq=False)
class Pad(Node):
    """Extends each of `axes` (by default all) with `value`, its "edge", or a mirror image ("reflect").

    `pads` holds a (before, after) pair for each axis, or, as in ONNX, all the befores and then all the
    afters. Beside quantised data, `value` is a real value.
    """

    pads: Sequence[Sequence[int]] | Sequence[int]
    value: float = 0
    mode: str = field(default="constant", kw_only=True)
    axes: Sequence[int] | None = field(default=None, kw_only=True)

    def specialise(self, x: TensorInfo) -> Pad:
        """The concrete form has a pair for every axis."""
        checks.choice("mode", self.mode, ("constant", "edge", "reflect"))
        checks.number("value", self.value)
        if x.dtype.kind in "iu" and not x.quantization:
            whole = int(self.value) if float(self.value).is_integer() else self.value
            checks.integer(f"a value to pad {x.dtype} with", whole, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        axes = range(x.rank) if self.axes is None else checks.axes(self.axes, x.rank)
        given = _as_pairs(self.pads)
        if len(given) != len(axes) or any(len(pair) != 2 for pair in given):
            raise GraphError(f"expected a before and an after for each of {len(axes)} axes, got {self.pads}")
        by_axis = dict(zip(axes, given, strict=True))
        pairs = tuple(by_axis.get(axis, (0, 0)) for axis in range(x.rank))
        for size, pair in zip(x.shape, pairs, strict=True):
            if any(pair) and size <= {"constant": -1, "edge": 0, "reflect": max(pair)}[self.mode]:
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
        if self.mode == "reflect":
            start, end = (width, 0) if at_front else (-2, -2 - width)
            return graph.add(Slice((start,), (end,), (axis,), (-1,), name=self.name), x)
        if self.mode == "edge":
            edge = 0 if at_front else x.shape[axis] - 1
            source = graph.add(Slice((edge,), (edge + 1,), (axis,), name=self.name), x)
        elif quantization := x.info.quantization:
            source = graph.add(Constant(quantization.quantize(np.array(self.value), x.dtype), quantization))
        else:
            source = graph.constant(self.value, x.dtype)
        return graph.add(Broadcast(resized(x.shape, axis, width), name=self.name), source)


def _as_pairs(pads: object) -> list[Shape]:
    if isinstance(pads, tuple) and all(isinstance(pair, tuple) for pair in pads):
        return [checks.integers("pads", pair, minimum=0) for pair in pads]
    flat = checks.integers("pads", pads, minimum=0)
    count = (len(flat) + 1) // 2
    return [flat[axis::count] for axis in range(count)]
