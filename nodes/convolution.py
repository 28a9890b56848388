"""Convolution, and the fully connected node that backends run as one."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from . import checks
from .elementwise import Fused
from .errors import GraphError
from .graph import Graph
from .movement import Broadcast, Concat, Permute, Split, reshape
from .node import Node, Tensor
from .tensor_info import Array, Shape, TensorInfo, require_floats, require_images, require_shape
from .window import Padding, Sizes, Window

METHODS = (None, "direct", "gemm", "winograd")


@dataclass(frozen=True, eq=False)
class Convolution(Node):
    """Correlates (N, C, H, W) images with (filters, C / groups, kh, kw) weights, and adds a bias.

    It is depthwise when `groups` equals C. `method` is a hint for backends that have several algorithms.
    """

    stride: Sizes = 1
    padding: Padding = 0
    dilation: Sizes = 1
    groups: int = 1
    method: str | None = None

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
        require_floats(x, weights, bias)
        filters = weights.shape[0]
        require_shape("weights", weights, (filters, group_width(x.shape[1], filters, self.groups), *weights.shape[2:]))
        require_shape("bias", bias, (filters,))
        return x.with_shape((x.shape[0], filters, *self.window(x.shape, weights.shape).output))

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
        if self.groups == 1:
            return None
        (batch, channels, *area), filters = x.shape, parameters[0].shape[0]
        if self.groups == channels < filters:
            copies = Broadcast((batch, channels, filters // channels, *area), name=self.name)
            repeated = graph.add(copies, reshape(graph, x, (batch, channels, 1, *area)))
            images = reshape(graph, repeated, (batch, filters, *area), self.name)
            return graph.add(replace(self, groups=filters), images, *parameters)
        slices = graph.add_all(Split(self.groups, axis=1, name=self.name), x)
        pieces = [graph.add_all(Split(self.groups, name=self.name), tensor) for tensor in parameters]
        parts = [graph.add(replace(self, groups=1), *inputs) for inputs in zip(slices, *pieces, strict=True)]
        return graph.add(Concat(axis=1, name=self.name), *parts)


def group_width(channels: int, filters: int, groups: int) -> int:
    """How many input channels each filter reads."""
    if channels % checks.integer("groups", groups, minimum=1) or filters % groups:
        raise GraphError(f"groups must divide the {channels} input channels and the {filters} filters, got {groups}")
    return channels // groups


@dataclass(frozen=True, eq=False)
class FullyConnected(Node):
    """`x @ weights.T + bias` over the last axis, with weights of shape (outputs, inputs)."""

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        require_floats(x, weights, bias)
        if not x.rank or weights.rank != 2 or weights.shape[1] != x.shape[-1]:
            raise GraphError(f"weights must have shape (outputs, last axis of {x.shape}), got {weights.shape}")
        require_shape("bias", bias, weights.shape[:1])
        return x.with_shape((*x.shape[:-1], weights.shape[0]))

    def reference(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        return np.asarray(x.astype(np.float64) @ weights.T + (0 if bias is None else bias))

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
            replace(fused, core=Convolution(name=self.name)),
            as_images(x),
            reshape(graph, weights, (*weights.shape, 1, 1)),
            *bias,
            *map(as_images, (*before, *after)),
        )
        return reshape(graph, graph.add(Permute((0, 2, 3, 1)), images), (*rows, weights.shape[0]), self.name)
