"""A program together with the tensors that it reads, which is what fusions compose."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from graphdsl.nodes import Apply, Elementwise, Literal, Operand, Program, Shape, Tensor

from .algebra import simplify
from .rewrite import Match, require, require_float32

MAX_TERMS = 24
MAX_OPERANDS = 6
_MAX_WRITTEN_TERMS = 256


class Formula(NamedTuple):
    """`program` over float32 `operands`."""

    program: Program
    operands: tuple[Tensor, ...]

    @staticmethod
    def of(match: Match[Elementwise]) -> Formula:
        require_float32(*match.inputs, match.output)
        return Formula(match.node.program, match.inputs)

    @property
    def shape(self) -> Shape:
        shapes = {tensor.shape for tensor in self.operands}
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)

    def inline(self, tensor: Tensor, inner: Formula) -> Formula:
        """With `inner` computed in place of each use of `tensor`. The operands of `inner` come first."""
        count = len(inner.operands)
        parts = [inner.program if t is tensor else Operand(count + i) for i, t in enumerate(self.operands)]
        return Formula(_substitute(self.program, tuple(parts)), inner.operands + self.operands)

    def simplified(self, main: Tensor | None = None) -> Formula:
        """With scalar constants as literals, every other tensor in use listed once, and `main` as operand 0."""
        indices = {main: 0} if main else {}
        used = _used_operands(self.program)
        parts: list[Program] = []
        for index, tensor in enumerate(self.operands):
            if index not in used:
                parts.append(Operand(index))
            elif tensor.value is not None and tensor.value.size == 1 and tensor is not main:
                parts.append(Literal(tensor.value.item()))
            else:
                parts.append(Operand(indices.setdefault(tensor, len(indices))))
        return Formula(simplify(_substitute(self.program, tuple(parts))), tuple(indices))

    def require_bounded(self) -> None:
        """Backends keep a program's values in a fixed number of registers."""
        require(len(self.operands) <= MAX_OPERANDS, f"the program would have more than {MAX_OPERANDS} operands")
        require(_is_short(self.program), "the program would be too long")
        require(self.program.arity == len(self.operands) > 0, "the program would not use its tensor")


_substitute = lru_cache(4096)(Program.substitute)


@lru_cache(4096)
def _used_operands(program: Program) -> frozenset[int]:
    return frozenset(term.index for term in program.terms if isinstance(term, Operand))


@lru_cache(4096)
def _is_short(program: Program) -> bool:
    # Terms are shared, so repeated squaring doubles the written form with each one that it adds.
    written: dict[Program, int] = {}
    for term in program.terms:
        written[term] = 1 + sum(written[a] for a in term.arguments) if isinstance(term, Apply) else 1
    return len(written) <= MAX_TERMS and written[program] <= _MAX_WRITTEN_TERMS
