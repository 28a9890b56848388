"""Elementwise layers with parameters for each channel. Beside quantised data those are real values."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from graphdsl.nodes import (
    FLOAT32,
    Constant,
    Elementwise,
    GraphError,
    Operand,
    Program,
    QuantizationInfo,
    Reshape,
    Tensor,
    WeightError,
    activation,
    apply,
    checks,
)
from graphdsl.nodes.fixed_size import fix_sizes
from graphdsl.nodes.quantized import result_like
from graphdsl.weights import convert, snapshot

from .base import Layer
from .joins import JoinOperand, resolve
from .weighted import Weight, is_array

if TYPE_CHECKING:
    from graphdsl.stream import Stream

_x, _first, _second = map(Operand, range(3))


def _channels(stream: Stream) -> int:
    return stream.shape[checks.axis(1, stream.tail.info.rank)]


@dataclass(frozen=True, eq=False)
class _PerChannelLayer(Layer):
    quantization: QuantizationInfo | None = field(default=None, kw_only=True)

    def _parameter(self, stream: Stream, name: str, key: str, given: Weight) -> Tensor:
        """One value for each channel, which fixes their number, or if handed over perhaps one for all."""
        x = stream.tail.info
        dtype, shape = x.dtype if x.dtype.kind == "f" else FLOAT32, (_channels(stream),)
        by_key = given is None or given is True or isinstance(given, str)
        if by_key:
            values = stream.weights.read(given if isinstance(given, str) else f"{name}.{key}", shape, dtype)
        else:
            values = Constant(convert(snapshot(given, key), dtype), name=f"{name}.{key}")
            if given is False or values.value.shape not in (shape, (1,), ()):
                raise WeightError(f"{key} must have shape {shape} or be one number, got {given!r:.80}")
        if by_key or values.value.size != 1:
            stream.move_to(fix_sizes(stream.graph, stream.tail, [1], name))
        return stream.graph.add(Reshape((-1, *[1] * (x.rank - 2))), stream.graph.add(values))

    def _add(self, stream: Stream, name: str, program: Program, *others: Tensor) -> None:
        result = result_like(stream.tail.info, (), self.quantization)
        stream.add(Elementwise(program, quantization=result.quantization, name=name), stream.tail, *others)


@dataclass(frozen=True, eq=False)
class ScaleLayer(_PerChannelLayer):
    """`x * weights[c] + bias[c]` for each channel `c` along axis 1. If handed only `weights`, it adds nothing."""

    weights: Weight = None
    bias: Weight = None

    def apply(self, stream: Stream, name: str) -> None:
        weights = self._parameter(stream, name, "weight", self.weights)
        if self.bias is False or (self.bias is None and is_array(self.weights)):
            self._add(stream, name, _x * _first, weights)
        else:
            # Codes have to round alike everywhere, which a fused multiply-add does not.
            line = apply("multiply_add", _x, _first, _second) if stream.dtype.kind == "f" else _x * _first + _second
            self._add(stream, name, line, weights, self._parameter(stream, name, "bias", self.bias))


@dataclass(frozen=True, eq=False)
class NormalizePlanarYUVLayer(_PerChannelLayer):
    """`(x - mean[c]) / std[c]` for each channel `c` along axis 1, with no colour conversion. Integers give float32."""

    mean: Weight = None
    std: Weight = None

    def apply(self, stream: Stream, name: str) -> None:
        mean, std = self._parameter(stream, name, "mean", self.mean), self._parameter(stream, name, "std", self.std)
        if stream.dtype.kind != "f" and not stream.tail.info.quantization:
            stream.add(Elementwise(_x, dtype=FLOAT32, name=name), stream.tail)
        self._add(stream, name, (_x - _first) / _second, mean, std)


@dataclass(frozen=True, eq=False)
class PReluLayer(_PerChannelLayer):
    """`x` where it is positive, and otherwise `x` times a slope.

    The slopes are `weights`, one for each channel along axis 1 as in PyTorch, or else the operand `alpha`, which is
    broadcast as in NumPy and ONNX.
    """

    alpha: JoinOperand | None = None
    weights: Weight = field(default=None, kw_only=True)

    def apply(self, stream: Stream, name: str) -> None:
        if self.alpha is None:
            slopes = self._parameter(stream, name, "weight", self.weights)
        elif self.weights is None:
            _, slopes = resolve(stream, ((), self.alpha))
        else:
            raise GraphError("the slopes are either alpha or weights, but both were given")
        self._add(stream, name, apply("leaky_relu", _x, _first), slopes)


@dataclass(frozen=True, eq=False)
class YOLOLayer(_PerChannelLayer):
    """Applies the activation `function` to all that a YOLO head predicts but the boxes' widths and heights.

    Along axis 1, each anchor has the channels x, y, width, height and objectness, and then one for each of `classes`.
    """

    classes: int
    function: str = "logistic"

    def apply(self, stream: Stream, name: str) -> None:
        channels, per_anchor = _channels(stream), checks.integer("classes", self.classes, minimum=0) + 5
        if channels % per_anchor:
            raise GraphError(f"{self.classes} classes need a multiple of {per_anchor} channels, got {channels}")
        is_size = self._parameter(stream, name, "is_size", np.isin(np.arange(channels) % per_anchor, (2, 3)))
        self._add(stream, name, apply("select", _first, _x, activation(self.function)), is_size)
