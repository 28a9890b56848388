"""Nodes that summarise many elements as one: over whole axes, or over a sliding window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from . import checks
from .convolution import Convolution
from .elementwise import Elementwise
from .errors import GraphError
from .graph import Graph
from .node import Node, Tensor
from .program import Operand, apply
from .quantized import exact_type, largest_step, multipliers, quantization_of, requantize, result_like, whole_numbers
from .tensor_info import Array, QuantizationInfo, Shape, TensorInfo, require_floats, require_images
from .window import Padding, Sizes, Window


@dataclass(frozen=True, eq=False)
class Reduce(Node):
    """The "sum", "mean", "max" or "min" over `axes`. A NaN among the elements gives NaN."""

    kind: str
    axes: Sequence[int]
    keep_dims: bool = True
    quantization: QuantizationInfo | None = field(default=None, kw_only=True)

    def specialise(self, x: TensorInfo) -> Reduce:
        checks.choice("kind", self.kind, ("sum", "mean", "max", "min"))
        return self.updated(axes=tuple(sorted(checks.axes(self.axes, x.rank))))

    def infer(self, x: TensorInfo) -> TensorInfo:
        kept = [axis for axis in range(x.rank) if self.keep_dims or axis not in self.axes]
        return result_like(x, tuple(1 if axis in self.axes else x.shape[axis] for axis in kept), self.quantization)

    def reference(self, x: Array) -> Array:
        axes, x, keep = tuple(self.axes), x.astype(np.float64), self.keep_dims
        if self.kind == "max":
            return np.asarray(np.max(x, axes, keepdims=keep, initial=-np.inf))
        if self.kind == "min":
            return np.asarray(np.min(x, axes, keepdims=keep, initial=np.inf))
        y = np.sum(x, axes, keepdims=keep)
        return np.asarray(y / math.prod(x.shape[axis] for axis in self.axes) if self.kind == "mean" else y)

    def expand(self, graph: Graph, x: Tensor) -> Tensor | None:
        """One axis at a time, the last first. Half precision would not bear the rounding in between."""
        if len(self.axes) < 2 or x.dtype.itemsize < 4:
            return None
        for axis in reversed(self.axes):
            x = graph.add(replace(self, axes=(axis,)), x)
        return x

    def define_quantized(self, graph: Graph, x: Tensor) -> Tensor:
        count, output = math.prod(x.shape[axis] for axis in self.axes), self.infer(x.info)
        steps = whole_numbers(graph, x, exact_type(count * largest_step(x.info)), self.name)
        total = graph.add(replace(self, kind=self.kind.replace("mean", "sum"), quantization=None), steps)
        factor = multipliers(quantization_of(x.info).scales / (max(1, count) if self.kind == "mean" else 1), output)
        return requantize(graph, Operand(0) * float(factor), total, output=output, name=self.name)


@dataclass(frozen=True, eq=False)
class Pool(Node):
    """The "max", "avg" or "l2" (root mean square) of each window; with no `kernel`, of the whole image.

    As in ONNX, the stride defaults to 1, and padding never counts toward a maximum, nor toward an
    average unless `count_include_pad` is set.
    """

    kind: str
    kernel: Sizes | None = None
    stride: Sizes = 1
    padding: Padding = 0
    dilation: Sizes = field(default=1, kw_only=True)
    ceil_mode: bool = field(default=False, kw_only=True)
    count_include_pad: bool = field(default=False, kw_only=True)
    quantization: QuantizationInfo | None = field(default=None, kw_only=True)

    def window(self, x: Shape) -> Window:
        kernel = x[2:] if self.kernel is None else self.kernel
        return Window.over(x[2:], kernel, self.stride, self.padding, self.dilation, self.ceil_mode)

    def specialise(self, x: TensorInfo) -> Pool:
        require_images(x)
        checks.choice("kind", self.kind, ("max", "avg", "l2"))
        window = self.window(x.shape)
        if any(
            pad > (k - 1) * d for pad, k, d in zip(window.pads, window.kernel * 2, window.dilation * 2, strict=True)
        ):
            raise GraphError(f"pads must be smaller than the window, got {window.pads} for kernel {window.kernel}")
        return self.updated(kernel=window.kernel, stride=window.stride, padding=window.pads, dilation=window.dilation)

    def infer(self, x: TensorInfo) -> TensorInfo:
        if self.kind == "l2":
            require_floats(x)
        return result_like(x, (*x.shape[:2], *self.window(x.shape).output), self.quantization)

    def reference(self, x: Array) -> Array:
        window, x = self.window(x.shape), x.astype(np.float64)
        if self.kind == "max":
            return np.asarray(reduce(np.maximum, (values for _, _, values in window.taps(x, fill=-np.inf))))
        total = sum(values for _, _, values in window.taps(x * x if self.kind == "l2" else x, fill=0))
        mean = total / np.outer(*(window.counts(axis, self.count_include_pad) for axis in range(2)))
        return np.asarray(np.sqrt(mean) if self.kind == "l2" else mean)

    def is_global(self, x: Shape) -> bool:
        window = self.window(x)
        return window.kernel == window.size and window.dilation == (1, 1) and not any(window.pads)

    def expand(self, graph: Graph, x: Tensor) -> Tensor | None:
        if self.kind == "l2":
            squares = graph.add(Elementwise(Operand(0) * Operand(0), name=self.name), x)
            mean = graph.add(replace(self, kind="avg"), squares)
            return graph.add(Elementwise(apply("sqrt", Operand(0)), name=self.name), mean)
        if self.is_global(x.shape):
            return graph.add(
                Reduce("max" if self.kind == "max" else "mean", (2, 3), quantization=self.quantization, name=self.name),
                x,
            )
        return None

    def define_quantized(self, graph: Graph, x: Tensor) -> Tensor:
        if whole_image := self.expand(graph, x):
            return whole_image
        window, output, scale = self.window(x.shape), self.infer(x.info), quantization_of(x.info).scales
        steps = whole_numbers(graph, x, exact_type(math.prod(window.kernel) * largest_step(x.info)), self.name)
        if self.kind == "max":
            total, counts = graph.add(replace(self, quantization=None), steps), np.ones(())
        else:
            # A depthwise convolution with ones, padded as far as the last window reaches, gives the bare sums.
            beyond = [max(0, int(window.positions(axis).max()) + 1 - window.size[axis]) for axis in range(2)]
            summing = Convolution(self.stride, (*window.pads[:2], *beyond), self.dilation, x.shape[1], "direct")
            total = graph.add(summing, steps, graph.constant(np.ones((x.shape[1], 1, *window.kernel)), steps.dtype))
            counts = np.outer(*(window.counts(axis, self.count_include_pad) for axis in range(2)))
        factors = graph.constant(multipliers(scale / np.maximum(counts, 1), output))
        return requantize(graph, Operand(0) * Operand(1), total, factors, output=output, name=self.name)
