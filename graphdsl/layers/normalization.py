"""Layers that normalise each line of a tensor."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING

from graphdsl.nodes import (
    Elementwise,
    GraphError,
    Normalize,
    Operand,
    QuantizationInfo,
    Reinterpret,
    Reshape,
    Softmax,
    apply,
    checks,
)
from graphdsl.nodes.fixed_size import fix_sizes
from graphdsl.nodes.normalization import LogSoftmax
from graphdsl.nodes.tensor_info import require_floats

from .base import Layer, TailLayer
from .weighted import LayerWithWeights, is_array

if TYPE_CHECKING:
    from graphdsl.stream import Stream


@dataclass(frozen=True, eq=False)
class SoftmaxLayer(Layer):
    """`exp(beta * x)`, scaled to sum to one along `axis`. On 8-bit data the result is by default in steps of 1/256."""

    axis: int = -1
    _: KW_ONLY
    beta: float = 1
    quantization: QuantizationInfo | None = None

    def apply(self, stream: Stream, name: str) -> None:
        beta, codes = checks.number("beta", self.beta), stream.tail.info.quantization
        if not (0 if codes else -math.inf) < beta < math.inf:
            raise GraphError(f"beta must be finite, and positive on quantised data, got {beta}")
        widens = beta != 1 and stream.dtype == "float16"  # whose product would overflow, or lose its fraction
        if beta != 1 and codes:
            stream.add(Reinterpret(replace(codes, scale=(codes.scales * beta).tolist()), name=name), stream.tail)
        elif beta != 1:
            stream.add(Elementwise(Operand(0) * beta, dtype="float32" if widens else None, name=name), stream.tail)
        stream.add(Softmax(self.axis, quantization=self.quantization, name=name), stream.tail)
        if widens:
            stream.add(Elementwise(Operand(0), dtype="float16", name=name), stream.tail)


class LogSoftmaxLayer(LogSoftmax, TailLayer): ...


@dataclass(frozen=True, eq=False)
class LayerNormalizationLayer(LayerWithWeights):
    """Brings the axes from `axis` on to mean 0 and variance 1, then scales by `weights` and adds `bias`.

    Both have the shape of those axes, and the keys "weight" and "bias". False leaves one out.
    """

    epsilon: float = 1e-5
    axis: int = -1

    def apply(self, stream: Stream, name: str) -> None:
        require_floats(stream.tail.info)
        node, axis = Normalize(-1, self.epsilon, name=name), checks.axis(self.axis, len(stream.shape))
        shape = stream.shape[axis:]
        handed_arrays = is_array(self.weights) or is_array(self.bias)
        scale = self._optional(stream, node, "weight", self.weights, shape, handed_arrays)
        shift = self._optional(stream, node, "bias", self.bias, shape, handed_arrays)
        if scale or shift or len(shape) > 1:
            stream.move_to(fix_sizes(stream.graph, stream.tail, range(-len(shape), 0), name))
        if len(shape) == 1:
            stream.add(node, stream.tail)
        else:
            stream.add(Reshape((*[0] * axis, math.prod(shape)), name=name), stream.tail).add(node, stream.tail)
            stream.add(Reshape((*[0] * axis, *shape), name=name), stream.tail)
        if operands := [stream.graph.add(constant) for constant in (scale, shift) if constant]:
            operation = "multiply_add" if scale and shift else "mul" if scale else "add"
            program = apply(operation, *map(Operand, range(1 + len(operands))))
            stream.add(Elementwise(program, name=name), stream.tail, *operands)
