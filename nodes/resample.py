"""Resampling along one axis, the primitive under every kind of resize."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from . import checks
from .errors import GraphError
from .graph import Graph
from .movement import resized
from .node import Node, Tensor
from .program import Operand
from .quantized import exact_type, largest_step, requantize, result_like, whole_numbers
from .tensor_info import Array, TensorInfo


@dataclass(frozen=True, eq=False)
class Resample(Node):
    """Reads `axis` at each of `positions`, blending the two neighbours of a fractional one linearly."""

    axis: int
    positions: Sequence[float] = field(repr=False)

    def specialise(self, x: TensorInfo) -> Resample:
        return self.updated(axis=checks.axis(self.axis, x.rank))

    def infer(self, x: TensorInfo) -> TensorInfo:
        last = x.shape[self.axis] - 1
        if not all(0 <= position <= last for position in self.positions):
            raise GraphError(f"positions must lie between 0 and {last}, got {self.positions}")
        return result_like(x, resized(x.shape, self.axis, len(self.positions)), None)

    def define_quantized(self, graph: Graph, x: Tensor) -> Tensor:
        """At multiples of 1/4096, the blend of two codes is exact however it is computed."""
        rounded = replace(self, positions=[round(position * 4096) / 4096 for position in self.positions])
        steps = whole_numbers(graph, x, exact_type(4096 * largest_step(x.info)), self.name)
        return requantize(graph, Operand(0), graph.add(rounded, steps), output=self.infer(x.info), name=self.name)

    def taps(self) -> tuple[Array, Array, Array]:
        """The lower and upper neighbour of each position, and the upper one's weight."""
        positions = np.array(self.positions, np.float64)
        return np.floor(positions).astype(np.intp), np.ceil(positions).astype(np.intp), positions % 1

    def reference(self, x: Array) -> Array:
        lower, upper, weight = self.taps()
        below, above = (np.moveaxis(x, self.axis, -1)[..., index] for index in (lower, upper))
        blended = np.where(weight == 0, below, below * (1 - weight) + above * weight)
        return np.moveaxis(blended, -1, self.axis)
