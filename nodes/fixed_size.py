"""Holds an input to the sizes that a layer was built for, where its other nodes would broadcast or regroup it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from . import checks
from .convolution import Convolution, FullyConnected
from .elementwise import Elementwise
from .errors import GraphError
from .graph import Graph
from .movement import Movement
from .node import Constant, Tensor
from .normalization import BatchNormalization, Normalize
from .tensor_info import Array, TensorInfo
from .transposed_convolution import TransposedConvolution


@dataclass(frozen=True, eq=False)
class FixedSize(Movement):
    """Hands on an input that has this `size` on `axis`, and refuses any other. `specialise` checks it and drops it."""

    axis: int
    size: int

    def infer(self, x: TensorInfo) -> TensorInfo:
        if x.shape[checks.axis(self.axis, x.rank)] != checks.integer("size", self.size):
            raise GraphError(f"the layer was built for size {self.size} on axis {self.axis}, got shape {x.shape}")
        return x

    def reference(self, x: Array) -> Array:
        return x


def fix_sizes(graph: Graph, x: Tensor, axes: Sequence[int], layer: str) -> Tensor:
    """`x`, which from here on has to keep the sizes that it has on these axes."""
    if graph.graph.get("specialised"):
        return x
    for axis in checks.axes(tuple(axes), x.info.rank):
        size = int(x.shape[axis])
        if not _is_fixed(graph, x, axis - x.info.rank, size):
            x = graph.add(FixedSize(axis, size, name=f"{layer}.input"), x)
    return x


def _is_fixed(graph: Graph, x: Tensor, axis_from_end: int, size: int) -> bool:
    """Whether earlier nodes see to it already. A needless check would keep the quantiser from merging layers."""
    pending, seen = [x], set()
    while pending:
        x = pending.pop()
        sizes, inputs = x.info.sizes or (), graph.inputs(x.node)
        if x in seen or (axis := len(sizes) + axis_from_end) < 0 or sizes[axis] != size:
            continue
        seen.add(x)
        if _fixes(x, inputs, axis):
            return True
        # Broadcasting may enlarge a size of 1, and no other.
        if isinstance(x.node, Elementwise | FixedSize | Normalize) and (size != 1 or len(inputs) == 1):
            pending += inputs
    return False


def _fixes(y: Tensor, inputs: Sequence[Tensor], axis: int) -> bool:
    match y.node:
        case Convolution() | TransposedConvolution() | BatchNormalization():
            return axis == 1 and inputs[1].value is not None
        case FullyConnected():
            return axis == y.info.rank - 1 and inputs[1].value is not None
        case FixedSize():
            return axis == y.node.axis
    return isinstance(y.node, Constant)
