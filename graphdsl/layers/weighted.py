"""Layers with weights, which have PyTorch's layouts and key names."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from graphdsl.codes import bias_codes, sum_scales, symmetric_by_filter, weight_codes
from graphdsl.nodes import (
    BatchNormalization,
    Constant,
    Convolution,
    Flatten,
    FullyConnected,
    GraphError,
    Node,
    QuantizationInfo,
    Shape,
    TensorInfo,
    TransposedConvolution,
    WeightError,
    checks,
    derive,
)
from graphdsl.nodes.convolution import group_width, require_scales_by_filter
from graphdsl.nodes.quantized import INT32, result_like
from graphdsl.nodes.tensor_info import require_floats, require_images
from graphdsl.nodes.window import Padding, Sizes, pair
from graphdsl.weights import convert, snapshot

from .base import Layer

if TYPE_CHECKING:
    from graphdsl.stream import Stream

Weight: TypeAlias = ArrayLike | str | bool | None
"""An array, a key of the stream's weights, True for the key that the layer's name gives, or False for none."""


@dataclass(frozen=True, eq=False)
class LayerWithWeights(Layer):
    """By default, a layer that is handed arrays has only those, and any other reads all of its weights by name."""

    _: KW_ONLY
    weights: Weight = None
    bias: Weight = None

    def _optional(
        self, stream: Stream, node: Node, key: str, given: Weight, shape: Shape, handed_arrays: bool
    ) -> Constant | None:
        absent = given is False or (given is None and handed_arrays)
        return None if absent else self._weight(stream, node, key, given, shape)

    def _weight(self, stream: Stream, node: Node, key: str, given: Weight, shape: Shape) -> Constant:
        """In the type of a float tail, and beside quantised data as it is given."""
        dtype = None if stream.tail.info.quantization else stream.dtype
        if dtype is not None:
            require_floats(stream.tail.info)
        TensorInfo(shape)  # refuses a size beyond the limits before anything is allocated
        if given is None or given is True or isinstance(given, str):
            full_key = given if isinstance(given, str) else f"{node.name}.{key}"
            return stream.weights.read(full_key, shape, dtype)
        # A layer that is applied twice shares its arrays, as layers with one name do.
        constants: dict[Any, Constant] = self.__dict__.setdefault("_constants", {})
        if (key, str(dtype)) not in constants:
            array = given if isinstance(given, np.ndarray) else snapshot(given, key)
            constants[key, str(dtype)] = Constant(
                convert(array, array.dtype if dtype is None else dtype), name=f"{node.name}.{key}"
            )
        constant = constants[key, str(dtype)]
        if constant.value.shape != shape:
            raise WeightError(f"{key} must have shape {shape}, got {constant.value.shape}")
        return constant


def is_array(weight: Weight) -> bool:
    return not isinstance(weight, str | bool | None)


@dataclass(frozen=True, eq=False)
class _ProductLayer(LayerWithWeights):
    """On quantised data, the result is codes of `quantization`, or without one the int32 sums.

    Integer weights are codes of `weight_quantization`, and an integer bias is in units of the two scales' product.
    Floats are real values, and are rounded to those.
    """

    _: KW_ONLY
    quantization: QuantizationInfo | None = None
    weight_quantization: QuantizationInfo | None = None

    _filter_axis: ClassVar[int] = 0

    def _add(self, stream: Stream, node: Node, shape: Shape, repeats: int = 1) -> None:
        """Add a node that takes the tail, weights of `shape`, whose filter axis `repeats`, and perhaps a bias."""
        x = stream.tail
        weights = self._weight(stream, node, "weight", self.weights, shape)
        filters = shape[self._filter_axis] * repeats
        bias = self._optional(stream, node, "bias", self.bias, (filters,), is_array(self.weights))
        if x.info.quantization:
            result_like(x.info, x.shape, self.quantization)  # refuses data with a scale for each channel
            weights = self._weight_codes(weights, bias, x.info)
            require_scales_by_filter(weights.infer(), self._filter_axis)
            bias = bias and _whole_bias(bias, weights, x.info)
        elif self.weight_quantization:
            raise GraphError(f"weight_quantization is for quantised data, got {x.info}: add a QuantizationLayer")
        stream.add(node, x, *map(stream.graph.add, filter(None, [weights, bias])))

    def _weight_codes(self, weights: Constant, bias: Constant | None, x: TensorInfo) -> Constant:
        quantization, value = self.weight_quantization, weights.value
        are_real = value.dtype.kind == "f"
        if are_real and quantization is None:
            filters = value.swapaxes(0, self._filter_axis)
            is_real = bias and bias.value.dtype.kind == "f"
            largest_bias = (
                abs(bias.value).reshape(-1, len(filters)).max(0) if bias and is_real and len(filters) else None
            )
            quantization = replace(symmetric_by_filter(filters, largest_bias, x), axis=self._filter_axis)
        if not isinstance(quantization, QuantizationInfo):
            raise GraphError(
                f"{value.dtype} weights need a QuantizationInfo as weight_quantization, got {quantization}"
            )
        largest = max(np.max(quantization.zero_point), 0 if are_real else value.max(initial=0))
        dtype = np.dtype(np.uint8 if value.dtype == np.uint8 or largest > 127 else np.int8)
        if are_real:
            return weight_codes(weights, quantization, dtype)
        return derive(convert, weights, dtype, quantization=quantization)


def _whole_bias(bias: Constant, weights: Constant, x: TensorInfo) -> Constant:
    if bias.value.dtype.kind != "f":
        return derive(convert, bias, INT32)
    scales = np.resize(sum_scales(x, weights.infer()), bias.value.shape)
    if not (np.abs(bias.value / scales) < 2**31).all():
        raise GraphError("the bias does not fit int32 in units of the two scales' product")
    return Constant(bias_codes(bias.value, scales), name=bias.name)


@dataclass(frozen=True, eq=False)
class ConvolutionLayer(_ProductLayer):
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
        node = Convolution(
            self.stride, self.padding, self.dilation, self.groups, self.method, self.quantization, name=name
        )
        self._add(stream, node, shape)


@dataclass(frozen=True, eq=False)
class DepthwiseConvolutionLayer(_ProductLayer):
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
        node = Convolution(
            self.stride, self.padding, self.dilation, channels, quantization=self.quantization, name=name
        )
        self._add(stream, node, shape)


@dataclass(frozen=True, eq=False)
class DeconvolutionLayer(_ProductLayer):
    """A 2-D transposed convolution, with weights of shape (C, filters / groups, kh, kw), quantised along axis 1.

    `padding` is cut from the result, and `output_padding` extends its bottom and right. With "same", the result is
    `stride` times as large as the input.
    """

    filters: int
    kernel: Sizes
    stride: Sizes = 1
    padding: Padding = 0
    dilation: Sizes = 1
    groups: int = 1
    _: KW_ONLY
    output_padding: Sizes = 0

    _filter_axis: ClassVar[int] = 1

    def apply(self, stream: Stream, name: str) -> None:
        require_images(stream.tail.info)
        channels, filters = stream.shape[1], checks.integer("filters", self.filters, minimum=1)
        group_width(channels, filters, self.groups)
        geometry = self.stride, self.padding, self.dilation, self.groups
        node = TransposedConvolution(
            *geometry, output_padding=self.output_padding, quantization=self.quantization, name=name
        )
        self._add(stream, node, (channels, filters // self.groups, *pair("kernel", self.kernel)), self.groups)


@dataclass(frozen=True, eq=False)
class FullyConnectedLayer(_ProductLayer):
    """`x @ weights.T + bias` over the last axis. Images (rank 4) are flattened first, unless `flatten` is False."""

    outputs: int
    _: KW_ONLY
    flatten: bool = True

    def apply(self, stream: Stream, name: str) -> None:
        if self.flatten and len(stream.shape) == 4:
            stream.add(Flatten(name=name), stream.tail)
        inputs = stream.shape[checks.axis(-1, len(stream.shape))]
        shape = checks.integer("outputs", self.outputs, minimum=1), inputs
        self._add(stream, FullyConnected(self.quantization, name=name), shape)


@dataclass(frozen=True, eq=False)
class BatchNormalizationLayer(LayerWithWeights):
    """Normalises axis 1 by `mean` and `variance`, then scales by `weights` (gamma) and adds `bias` (beta)."""

    epsilon: float = 1e-5
    _: KW_ONLY
    mean: Weight = None
    variance: Weight = None

    def apply(self, stream: Stream, name: str) -> None:
        require_floats(stream.tail.info)
        node = BatchNormalization(self.epsilon, name=name)
        shape = (stream.shape[checks.axis(1, len(stream.shape))],)
        mean = self._weight(stream, node, "running_mean", self.mean, shape)
        variance = self._weight(stream, node, "running_var", self.variance, shape)
        gamma, beta = (
            self._optional(stream, node, key, given, shape, is_array(self.mean))
            or Constant(np.full(shape, neutral, stream.dtype))
            for key, given, neutral in (("weight", self.weights, 1), ("bias", self.bias, 0))
        )
        stream.add(node, stream.tail, *map(stream.graph.add, (gamma, beta, mean, variance)))
