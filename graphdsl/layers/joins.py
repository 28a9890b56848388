"""Layers that name all their operands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from numpy.typing import ArrayLike, DTypeLike

from graphdsl.nodes import (
    FLOAT32,
    Concat,
    Constant,
    Elementwise,
    GraphError,
    Node,
    Operand,
    QuantizationInfo,
    Tensor,
    TensorInfo,
    apply,
    checks,
)
from graphdsl.weights import convert, snapshot

from .base import Layer, LayerLike, is_stream

if TYPE_CHECKING:
    from graphdsl.stream import Stream

JoinOperand: TypeAlias = "LayerLike | ArrayLike"
"""A stream stands for its tail, layers for a branch from the current tail, and an array for a constant."""


@dataclass(frozen=True, eq=False)
class EltwiseLayer(Layer):
    """`a op b`, broadcast as in NumPy, where `op` is "add", "sub", "mul", "div", "max" or "min".

    Integers saturate unless `policy` is "wrap". `dtype` and `quantization` default to those of the operands.
    """

    a: JoinOperand
    b: JoinOperand
    op: str
    _: KW_ONLY
    policy: str = "saturate"
    dtype: DTypeLike | None = None
    quantization: QuantizationInfo | None = None

    def apply(self, stream: Stream, name: str) -> None:
        operation = checks.choice("op", self.op, ("add", "sub", "mul", "div", "max", "min"))
        operands = _resolve(stream, (self.a, self.b), as_codes=False)
        quantised = next((tensor.info for tensor in operands if tensor.info.quantization), None)
        dtype, quantization = self.dtype, self.quantization
        if quantised and dtype is None:
            dtype, quantization = quantised.dtype, quantization or quantised.quantization
        program = apply(operation, Operand(0), Operand(1))
        stream.add(Elementwise(program, self.policy, dtype, quantization, name=name), *operands)


@dataclass(frozen=True, eq=False, init=False)
class NodeLayer(Layer):
    """Applies any node, such as one of your own, to these operands."""

    node: Node
    operands: Sequence[JoinOperand]

    def __init__(self, node: Node, *operands: JoinOperand, name: str = "") -> None:
        self.__dict__.update(node=node, operands=operands, name=name or getattr(node, "name", ""))
        self.__post_init__()

    def apply(self, stream: Stream, name: str) -> None:
        if not isinstance(self.node, Node) or not self.operands:
            raise GraphError(f"expected a node and at least one operand, got {self.node!r} and {len(self.operands)}")
        operands = _resolve(stream, self.operands, as_codes=self.node.moves_data)
        stream.add(replace(self.node, name=name), *operands)


class ConcatLayer(NodeLayer):
    """Joins its operands along `axis`."""

    def __init__(self, *operands: JoinOperand, axis: int = 1, name: str = "") -> None:
        super().__init__(Concat(axis), *operands, name=name)


def _resolve(stream: Stream, operands: Sequence[JoinOperand], as_codes: bool) -> list[Tensor]:
    """The operands' tensors. Constants take the type of the first other one."""
    tensors = [_tensor(stream, operand) for operand in operands]
    like = next((tensor.info for tensor in tensors if tensor), TensorInfo(()))
    return [
        tensor or stream.graph.add(_constant(operand, like, as_codes))
        for tensor, operand in zip(tensors, operands, strict=True)
    ]


def _tensor(stream: Stream, operand: JoinOperand) -> Tensor | None:
    if is_stream(operand):
        return stream.operand(operand)
    return (stream.branch() << operand).tail if _is_branch(operand) else None  # type: ignore[operator]


def _is_branch(operand: object) -> bool:
    if isinstance(operand, tuple):
        return not operand or _is_branch(operand[0])
    return isinstance(operand, Layer | Node)


def _constant(operand: object, like: TensorInfo, as_codes: bool) -> Constant:
    value = snapshot(operand, "an operand that is no stream or layer")
    if not like.quantization:
        return Constant(convert(value, like.dtype))
    if as_codes:
        return Constant(like.quantization.quantize(value, like.dtype), like.quantization)
    return Constant(convert(value, FLOAT32))
