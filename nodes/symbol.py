"""Lets one formula compute on arrays, or add its nodes to a graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from .composite import Parts
from .elementwise import Elementwise
from .matmul import MatMul, transposed
from .movement import Split
from .node import Tensor
from .program import Operand, Program, apply
from .tensor_info import Array


@dataclass(frozen=True)
class Symbol:
    """A tensor with some of an array's operators."""

    parts: Parts
    tensor: Tensor

    def __add__(self, other: Symbol | float) -> Symbol:
        return self._with("add", other)

    def __sub__(self, other: Symbol | float) -> Symbol:
        return self._with("sub", other)

    def __mul__(self, other: Symbol | float) -> Symbol:
        return self._with("mul", other)

    def __rsub__(self, number: float) -> Symbol:
        return through(apply("sub", number, Operand(0)), self)

    def __matmul__(self, other: Symbol) -> Symbol:
        return Symbol(self.parts, self.parts.add(MatMul(), self.tensor, other.tensor))

    @property
    def mT(self) -> Symbol:
        return Symbol(self.parts, transposed(self.parts.graph, self.tensor))

    def clip(self, low: float, high: float) -> Symbol:
        return through(apply("clamp", Operand(0), low, high), self)

    def _with(self, operation: str, other: Symbol | float) -> Symbol:
        if not isinstance(other, Symbol):
            return through(apply(operation, Operand(0), other), self)
        node = Elementwise(apply(operation, Operand(0), Operand(1)))
        return Symbol(self.parts, self.parts.add(node, self.tensor, other.tensor))


Value = TypeVar("Value", Array, Symbol)


def through(program: Program, x: Value) -> Value:
    if isinstance(x, Symbol):
        return Symbol(x.parts, x.parts.add(Elementwise(program), x.tensor))
    return program(x)


def pieces(x: Value, count: int) -> list[Value]:
    """Equal ones, along the last axis."""
    if isinstance(x, Symbol):
        return [Symbol(x.parts, piece) for piece in x.parts.add_all(Split(count, -1), x.tensor)]
    return np.split(x, count, -1)
