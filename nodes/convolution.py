"""Convolution, and the fully connected node that backends run as one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from . import checks
from .elementwise import Elementwise, Fused
from .errors import GraphError
from .graph import Graph, infer
from .movement import Broadcast, Concat, Permute, Reshape, Split, reshape
from .node import Node, Tensor
from .program import Operand
from .quantized import exact_type, multipliers, product_result, quantization_of, requantize, whole_numbers
from .tensor_info import Array, QuantizationInfo, Shape, TensorInfo, require_images, require_shape
from .window import Padding, Sizes, Window

METHODS = (None, "direct", "gemm", "winograd")


@dataclass(frozen=True, eq=False)
class Convolution(Node):
    """Correlates (N, C, H, W) images with (filters, C / groups, kh, kw) weights, and adds a bias.

    It is depthwise when `groups` equals C. `method` is a hint for backends that have several algorithms.
    Quantised data takes quantised weights and an int32 bias, and gives codes of `quantization`, or else the sums.
    """

    stride: Sizes = 1
    padding: Padding = 0
    dilation: Sizes = 1
    groups: int = 1
    method: str | None = None
    quantization: QuantizationInfo | None = None

    def window(self, x: Shape, weights: Shape) -> Window:
        return Window.over(x[2:], weights[2:], self.stride, self.padding, self.dilation)

    def specialise(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> Convolution:
        require_images(x)
        checks.choice("method", self.method, METHODS)
        if weights.rank != 4:
            raise GraphError(f"weights must have shape (filters, C / groups, kh, kw), got {weights.shape}")
        window = self.window(x.shape, weights.shape)
        groups = checks.integer("groups", self.groups, minimum=1)
        return self.updated(stride=window.stride, padding=window.pads, dilation=window.dilation, groups=groups)

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        require_scales_by_filter(weights)
        filters = weights.shape[0]
        require_shape("weights", weights, (filters, group_width(x.shape[1], filters, self.groups), *weights.shape[2:]))
        require_shape("bias", bias, (filters,))
        shape = x.shape[0], filters, *self.window(x.shape, weights.shape).output
        return product_result(x, weights, bias, shape, self.quantization)

    def reference(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        window = self.window(x.shape, weights.shape)
        (filters, width), batch, pixels = weights.shape[:2], len(x), math.prod(window.output)
        by_group = weights.astype(np.float64).reshape(self.groups, filters // self.groups, width, *window.kernel)
        y = np.zeros((batch, self.groups, filters // self.groups, pixels))
        for ky, kx, values in window.taps(x.astype(np.float64), fill=0):
            y += np.ascontiguousarray(by_group[..., ky, kx]) @ values.reshape(batch, self.groups, width, pixels)
        images = y.reshape(batch, filters, *window.output)
        return images if bias is None else images + bias[:, None, None]

    def expand(self, graph: Graph, x: Tensor, *parameters: Tensor) -> Tensor | None:
        """One convolution for each group; with a depth multiplier, a depthwise one over repeated channels."""
        if x.dtype == np.float64 or any(parameter.value is None for parameter in parameters):
            from .patches import convolve_by_matmul  # which builds on this module

            return convolve_by_matmul(graph, self, x, *parameters)
        (batch, channels, *area), filters = x.shape, parameters[0].shape[0]
        if self.groups == 1:
            return None
        if self.groups == channels < filters:
            copies = Broadcast((batch, channels, filters // channels, *area), name=self.name)
            repeated = graph.add(copies, reshape(graph, x, (batch, channels, 1, *area)))
            images = reshape(graph, repeated, (batch, filters, *area), self.name)
            return graph.add(replace(self, groups=filters), images, *parameters)
        if x.info.quantization:
            return None
        slices = graph.add_all(Split(self.groups, axis=1, name=self.name), x)
        pieces = [graph.add_all(Split(self.groups, name=self.name), tensor) for tensor in parameters]
        parts = [graph.add(replace(self, groups=1), *inputs) for inputs in zip(slices, *pieces, strict=True)]
        return graph.add(Concat(axis=1, name=self.name), *parts)

    def define_quantized(self, graph: Graph, *inputs: Tensor) -> Tensor:
        return define_product(graph, self, replace(self, method="direct", quantization=None), inputs, (-1, 1, 1))


def define_product(graph: Graph, node: Node, on_floats: Node, inputs: Sequence[Tensor], per_filter: Shape) -> Tensor:
    """A quantised sum of products: exact sums with the bias, rounded to float32, times a multiplier for each filter."""
    x, weights, *_ = inputs
    _, (output,) = infer(node, [tensor.info for tensor in inputs])
    depth = x.shape[-1] if len(per_filter) == 1 else weights.info.size // max(output.shape[1], 1)
    dtype = exact_type(depth * 255 * 255)
    sums = graph.add(on_floats, *(whole_numbers(graph, tensor, dtype, node.name) for tensor in (x, weights)))
    return finish_product(graph, node, sums, inputs, per_filter)


def finish_product(graph: Graph, node: Node, sums: Tensor, inputs: Sequence[Tensor], per_filter: Shape) -> Tensor:
    """The output of `node`, from the exact sums of its products."""
    x, weights, *bias = inputs
    _, (output,) = infer(node, [tensor.info for tensor in inputs])
    for tensor in bias:
        exact = Elementwise(Operand(0) + Operand(1), dtype=np.float64, name=node.name)
        sums = graph.add(exact, sums, graph.add(Reshape(per_filter), tensor))
    if not output.quantization:
        return graph.add(Elementwise(Operand(0), "wrap", output.dtype, name=node.name), sums)
    by_filter = np.resize(filter_multipliers(x.info, weights.info, output), output.shape[-len(per_filter)])
    factors = graph.constant(by_filter.reshape(per_filter))
    return requantize(graph, Operand(0) * Operand(1), sums, factors, output=output, name=node.name)


def filter_multipliers(x: TensorInfo, weights: TensorInfo, output: TensorInfo) -> Array:
    return multipliers(quantization_of(x).scales * quantization_of(weights).scales, output)


def require_scales_by_filter(weights: TensorInfo, axis: int = 0) -> None:
    if weights.quantization and weights.quantization.axis not in (None, axis):
        raise GraphError(f"weights are quantised as a whole or along axis {axis}, got axis {weights.quantization.axis}")


def group_width(channels: int, filters: int, groups: int) -> int:
    """How many input channels each filter reads."""
    if channels % checks.integer("groups", groups, minimum=1) or filters % groups:
        raise GraphError(f"groups must divide the {channels} input channels and the {filters} filters, got {groups}")
    return channels // groups


@dataclass(frozen=True, eq=False)
class FullyConnected(Node):
    """`x @ weights.T + bias` over the last axis, with weights of shape (outputs, inputs). Quantised as Convolution."""

    quantization: QuantizationInfo | None = None

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        require_scales_by_filter(weights)
        if not x.rank or weights.rank != 2 or weights.shape[1] != x.shape[-1]:
            raise GraphError(f"weights must have shape (outputs, last axis of {x.shape}), got {weights.shape}")
        require_shape("bias", bias, weights.shape[:1])
        return product_result(x, weights, bias, (*x.shape[:-1], weights.shape[0]), self.quantization)

    def reference(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        return np.asarray(x.astype(np.float64) @ weights.T + (0 if bias is None else bias))

    def define_quantized(self, graph: Graph, *inputs: Tensor) -> Tensor:
        return define_product(graph, self, replace(self, quantization=None), inputs, (-1,))

    def expand(self, graph: Graph, *inputs: Tensor) -> Tensor | None:
        return self.expand_fused(graph, Fused.of(self), *inputs)

    def expand_fused(self, graph: Graph, fused: Fused, *inputs: Tensor) -> Tensor | None:
        """A 1x1 convolution over a channels-last view of the rows, with the same fused programs."""
        (x, weights, *bias), before, after = fused.split(inputs)
        rows = x.shape[:-1]
        if 0 in rows:
            return None  # no window fits an image without rows

        def as_images(tensor: Tensor) -> Tensor:
            width = tensor.shape[-1:] or (1,)
            if math.prod(tensor.shape[:-1]) == 1:
                return reshape(graph, tensor, (1, *width, 1, 1))
            if tensor.shape[:-1] != rows:
                tensor = graph.add(Broadcast((*rows, *width)), tensor)
            return graph.add(Permute((0, 3, 1, 2)), reshape(graph, tensor, (1, math.prod(rows), 1, *width)))

        images = graph.add(
            replace(fused, core=Convolution(quantization=self.quantization, name=self.name)),
            as_images(x),
            reshape(graph, weights, (*weights.shape, 1, 1)),
            *bias,
            *map(as_images, (*before, *after)),
        )
        return reshape(graph, graph.add(Permute((0, 2, 3, 1)), images), (*rows, weights.shape[0]), self.name)
