"""Layers with weights, which have PyTorch's layouts and key names."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from graphdsl.nodes import (
    BatchNormalization,
    Constant,
    Convolution,
    Flatten,
    FullyConnected,
    Node,
    Shape,
    Tensor,
    TensorInfo,
    WeightError,
    checks,
)
from graphdsl.nodes.convolution import group_width
from graphdsl.nodes.tensor_info import require_floats, require_images
from graphdsl.nodes.window import Padding, Sizes, pair
from graphdsl.weights import convert, snapshot

from .base import Layer

if TYPE_CHECKING:
    from graphdsl.stream import Stream

Weight: TypeAlias = ArrayLike | str | bool | None
"""An array, a key of the stream's weights, True for the key that the layer's name gives, or False for none."""


@dataclass(frozen=True, eq=False)
class _WeightedLayer(Layer):
    """By default, a layer that is handed arrays has only those, and any other reads all of its weights by name."""

    _: KW_ONLY
    weights: Weight = None
    bias: Weight = None

    def _add(self, stream: Stream, node: Node, shape: Shape) -> None:
        """Add a node that takes the tail, weights of `shape` and perhaps a bias."""
        weights = self._weight(stream, node, "weight", self.weights, shape)
        bias = self._optional(stream, node, "bias", self.bias, shape[:1], _is_array(self.weights))
        stream.add(node, stream.tail, weights, *filter(None, [bias]))

    def _optional(
        self, stream: Stream, node: Node, key: str, given: Weight, shape: Shape, handed_arrays: bool
    ) -> Tensor | None:
        absent = given is False or (given is None and handed_arrays)
        return None if absent else self._weight(stream, node, key, given, shape)

    def _weight(self, stream: Stream, node: Node, key: str, given: Weight, shape: Shape) -> Tensor:
        require_floats(stream.tail.info)
        TensorInfo(shape)  # refuses a size beyond the limits before anything is allocated
        if given is None or given is True or isinstance(given, str):
            full_key = given if isinstance(given, str) else f"{node.name}.{key}"
            return stream.graph.add(stream.weights.read(full_key, shape, stream.dtype))
        # A layer that is applied twice shares its arrays, as layers with one name do.
        constants: dict[Any, Constant] = self.__dict__.setdefault("_constants", {})
        if (key, stream.dtype) not in constants:
            array = given if isinstance(given, np.ndarray) else snapshot(given, key)
            constants[key, stream.dtype] = Constant(convert(array, stream.dtype), name=f"{node.name}.{key}")
        constant = constants[key, stream.dtype]
        if constant.value.shape != shape:
            raise WeightError(f"{key} must have shape {shape}, got {constant.value.shape}")
        return stream.graph.add(constant)


def _is_array(weight: Weight) -> bool:
    return not isinstance(weight, str | bool | None)


@dataclass(frozen=True, eq=False)
class ConvolutionLayer(_WeightedLayer):
    """A 2-D convolution, with weights of shape (filters, C / groups, kh, kw).

    `method` asks for "winograd", or for "direct" (also called "gemm"), where the target has the choice.
    """

    filters: int
    kernel: Sizes
    stride: Sizes = 1
    padding: Padding = 0
    dilation: Sizes = 1
    groups: int = 1
    _: KW_ONLY
    method: str | None = None

    def apply(self, stream: Stream, name: str) -> None:
        require_images(stream.tail.info)
        filters = checks.integer("filters", self.filters, minimum=1)
        shape = filters, group_width(stream.shape[1], filters, self.groups), *pair("kernel", self.kernel)
        node = Convolution(self.stride, self.padding, self.dilation, self.groups, self.method, name=name)
        self._add(stream, node, shape)


@dataclass(frozen=True, eq=False)
class DepthwiseConvolutionLayer(_WeightedLayer):
    """`multiplier` filters for each channel, with weights of shape (C * multiplier, 1, kh, kw)."""

    kernel: Sizes
    stride: Sizes = 1
    padding: Padding = 0
    dilation: Sizes = 1
    multiplier: int = 1

    def apply(self, stream: Stream, name: str) -> None:
        require_images(stream.tail.info)
        channels = stream.shape[1]
        shape = channels * checks.integer("multiplier", self.multiplier, minimum=1), 1, *pair("kernel", self.kernel)
        self._add(stream, Convolution(self.stride, self.padding, self.dilation, channels, name=name), shape)


@dataclass(frozen=True, eq=False)
class FullyConnectedLayer(_WeightedLayer):
    """`x @ weights.T + bias` over the last axis. Images (rank 4) are flattened first, unless `flatten` is False."""

    outputs: int
    _: KW_ONLY
    flatten: bool = True

    def apply(self, stream: Stream, name: str) -> None:
        if self.flatten and len(stream.shape) == 4:
            stream.add(Flatten(name=name), stream.tail)
        inputs = stream.shape[checks.axis(-1, len(stream.shape))]
        self._add(stream, FullyConnected(name=name), (checks.integer("outputs", self.outputs, minimum=1), inputs))


@dataclass(frozen=True, eq=False)
class BatchNormalizationLayer(_WeightedLayer):
    """Normalises axis 1 by `mean` and `variance`, then scales by `weights` (gamma) and adds `bias` (beta)."""

    epsilon: float = 1e-5
    _: KW_ONLY
    mean: Weight = None
    variance: Weight = None

    def apply(self, stream: Stream, name: str) -> None:
        node = BatchNormalization(self.epsilon, name=name)
        shape = (stream.shape[checks.axis(1, len(stream.shape))],)
        mean = self._weight(stream, node, "running_mean", self.mean, shape)
        variance = self._weight(stream, node, "running_var", self.variance, shape)
        gamma, beta = (
            self._optional(stream, node, key, given, shape, _is_array(self.mean))
            or stream.graph.constant(np.full(shape, neutral), stream.dtype)
            for key, given, neutral in (("weight", self.weights, 1), ("bias", self.bias, 0))
        )
        stream.add(node, stream.tail, gamma, beta, mean, variance)
