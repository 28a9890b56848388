"""Nodes that summarise many elements as one: over whole axes, or over a sliding window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from . import checks
from .convolution import Convolution
from .elementwise import Elementwise
from .errors import GraphError
from .graph import Graph
from .movement import Concat, Split, reshape
from .node import Node, Tensor
from .program import Operand, apply
from .quantized import exact_type, largest_step, multipliers, quantization_of, requantize, result_like, whole_numbers
from .taps import fold_windows
from .tensor_info import MAX_RANK, Array, QuantizationInfo, Shape, TensorInfo, require_floats, require_images
from .window import Padding, Sizes, Window

REDUCTIONS = ("sum", "mean", "sum_square", "prod", "max", "min")
_LONG_LINE, _FEW_LINES, _STRETCHES = 1 << 16, 16, 64


@dataclass(frozen=True, eq=False)
class Reduce(Node):
    """The "sum", "mean", "sum_square", "prod", "max" or "min" over `axes`.

    A NaN among the elements gives NaN. Integer results are exact until they are stored, and then saturate or wrap
    as `policy` says; their mean rounds toward zero. Booleans have a "max" (any) and a "min" (all).
    """

    kind: str
    axes: Sequence[int]
    keep_dims: bool = True
    quantization: QuantizationInfo | None = field(default=None, kw_only=True)
    policy: str = field(default="saturate", kw_only=True)

    def specialise(self, x: TensorInfo) -> Reduce:
        checks.choice("kind", self.kind, ("max", "min") if x.dtype.kind == "b" else REDUCTIONS)
        checks.choice("policy", self.policy, ("saturate", "wrap"))
        return self.updated(axes=tuple(sorted(checks.axes(self.axes, x.rank))))

    def count(self, x: Shape) -> int:
        """How many elements make one result."""
        return math.prod(x[axis] for axis in self.axes)

    def infer(self, x: TensorInfo) -> TensorInfo:
        kept = [axis for axis in range(x.rank) if self.keep_dims or axis not in self.axes]
        shape = tuple(1 if axis in self.axes else x.shape[axis] for axis in kept)
        return result_like(x, shape, self.quantization) if x.quantization or self.quantization else x.with_shape(shape)

    def reference(self, x: Array) -> Array:
        options: dict[str, Any] = {"axis": tuple(self.axes), "keepdims": self.keep_dims}
        if self.kind in ("max", "min"):
            low, high = extremes(x.dtype)
            return np.asarray(x.max(**options, initial=low) if self.kind == "max" else x.min(**options, initial=high))
        small = self.kind in ("sum", "mean") and x.dtype.itemsize <= 4
        wide = x.astype(np.float64 if x.dtype.kind == "f" else np.int64 if small else object)
        terms = wide * wide if self.kind == "sum_square" else wide
        y = np.array((np.prod if self.kind == "prod" else np.sum)(terms, **options), wide.dtype)
        if x.dtype.kind == "f":
            return np.asarray(y / self.count(x.shape)) if self.kind == "mean" else y
        flat, (low, high) = y.reshape(-1), extremes(x.dtype)
        if self.kind == "mean":
            flat = abs(flat) // max(self.count(x.shape), 1) * np.sign(flat)
        flat = (flat - low) % (high - low + 1) + low if self.policy == "wrap" else np.clip(flat, low, high)
        return np.asarray(flat.astype(x.dtype).reshape(y.shape))

    def _bears_stages(self, x: TensorInfo) -> bool:
        """Other types would round or saturate in between."""
        return not x.quantization and (x.dtype in (np.float32, np.float64) or self.kind in ("max", "min"))

    def has_few_long_lines(self, x: TensorInfo) -> bool:
        """Whether `expand` would give threads more to share."""
        count = self.count(x.shape)
        return self._bears_stages(x) and x.rank < MAX_RANK and count >= _LONG_LINE and x.size <= count * _FEW_LINES

    def expand(self, graph: Graph, x: Tensor) -> Tensor | None:
        """One axis at a time, the last first; and a long axis in stretches."""
        if len(self.axes) == 1 and self.has_few_long_lines(x.info):
            return self._in_stretches(graph, x)
        if len(self.axes) < 2 or not self._bears_stages(x.info):
            return None
        step = self
        for axis in reversed(self.axes):
            x = graph.add(replace(step, axes=(axis,)), x)
            step = replace(self, kind=self.kind.removesuffix("_square"))
        return x

    def _in_stretches(self, graph: Graph, x: Tensor) -> Tensor:
        (axis,), name = self.axes, self.name
        length, kind = x.shape[axis], self.kind.replace("mean", "sum")
        even, rest = graph.add_all(Split((length - length % _STRETCHES, -1), axis, name=name), x)
        stretches = reshape(
            graph, even, (*x.shape[:axis], _STRETCHES, length // _STRETCHES, *x.shape[axis + 1 :]), name
        )
        parts = [graph.add(Reduce(kind, (axis + 1,), keep_dims=False, name=name), stretches)]
        if rest.info.size:
            parts.append(graph.add(Reduce(kind, (axis,), name=name), rest))
        total = graph.add(replace(self, kind=kind.removesuffix("_square")), graph.add(Concat(axis, name=name), *parts))
        return graph.add(Elementwise(Operand(0) / length, name=name), total) if self.kind == "mean" else total

    def define_quantized(self, graph: Graph, x: Tensor) -> Tensor:
        count, output, scale = self.count(x.shape), self.infer(x.info), quantization_of(x.info).scales
        if self.kind == "prod":
            terms, unit = graph.add(Elementwise(Operand(0), dtype=np.float64, name=self.name), x), np.ones(())
        else:
            power = 2 if self.kind == "sum_square" else 1
            terms = whole_numbers(graph, x, exact_type(count * largest_step(x.info) ** power), self.name)
            unit = scale**power / (max(1, count) if self.kind == "mean" else 1)
        total = graph.add(replace(self, kind=self.kind.replace("mean", "sum"), quantization=None), terms)
        return requantize(graph, Operand(0) * float(multipliers(unit, output)), total, output=output, name=self.name)


def extremes(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The least and the greatest value of a type."""
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (-np.inf, np.inf) if dtype.kind == "f" else (False, True)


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
        mean = total / self._counts(window)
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
        if x.dtype != np.float64:
            return None
        window = self.window(x.shape)
        if self.kind == "max":
            return fold_windows(graph, x, window, "max", -math.inf, self.name)
        total, counts = fold_windows(graph, x, window, "add", 0, self.name), self._counts(window)
        return graph.add(Elementwise(Operand(0) / Operand(1), name=self.name), total, graph.constant(counts, x.dtype))

    def _counts(self, window: Window) -> Array:
        return np.outer(*(window.counts(axis, self.count_include_pad) for axis in range(2)))

    def define_quantized(self, graph: Graph, x: Tensor) -> Tensor:
        if whole_image := self.expand(graph, x):
            return whole_image
        window, output, scale = self.window(x.shape), self.infer(x.info), quantization_of(x.info).scales
        steps = whole_numbers(graph, x, exact_type(math.prod(window.kernel) * largest_step(x.info)), self.name)
        if self.kind == "max":
            total, counts = graph.add(replace(self, quantization=None), steps), np.ones(())
        else:
            # A depthwise convolution with ones gives the bare sums.
            summing = Convolution(self.stride, window.reach, self.dilation, x.shape[1], "direct")
            total = graph.add(summing, steps, graph.constant(np.ones((x.shape[1], 1, *window.kernel)), steps.dtype))
            counts = self._counts(window)
        factors = graph.constant(multipliers(scale / np.maximum(counts, 1), output))
        return requantize(graph, Operand(0) * Operand(1), total, factors, output=output, name=self.name)
