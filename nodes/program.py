"""Elementwise work as a value: an expression over operands, literals and the table of operations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from . import checks
from .errors import GraphError
from .operations import OPERATIONS, REPRODUCIBLE
from .tensor_info import Array

ProgramLike: TypeAlias = "Program | float"


class Program:
    """An immutable expression that compares by value: `apply("tanh", Operand(0)) * 2 + Operand(1)`."""

    def __add__(self, other: ProgramLike) -> Program:
        return apply("add", self, other)

    def __sub__(self, other: ProgramLike) -> Program:
        return apply("sub", self, other)

    def __mul__(self, other: ProgramLike) -> Program:
        return apply("mul", self, other)

    def __truediv__(self, other: ProgramLike) -> Program:
        return apply("div", self, other)

    @cached_property
    def terms(self) -> tuple[Program, ...]:
        """Each distinct part once, after the parts that it uses. The program itself comes last."""
        arguments = self.arguments if isinstance(self, Apply) else ()
        return (*dict.fromkeys(term for argument in arguments for term in argument.terms), self)

    @cached_property
    def arity(self) -> int:
        """How many operands the program takes."""
        return 1 + max((term.index for term in self.terms if isinstance(term, Operand)), default=-1)

    @property
    def is_reproducible(self) -> bool:
        return all(term.operation in REPRODUCIBLE for term in self.terms if isinstance(term, Apply))

    def substitute(self, operands: Sequence[Program]) -> Program:
        """This program with `operands[i]` in place of `Operand(i)`."""
        new: dict[Program, Program] = {}
        for term in self.terms:
            match term:
                case Operand(index):
                    new[term] = operands[index]
                case Apply(operation, arguments):
                    new[term] = Apply(operation, tuple(new[argument] for argument in arguments))
                case _:
                    new[term] = term
        return new[self]

    def __call__(self, *operands: Array) -> Array:
        """The value in NumPy, in the arithmetic of the operands: floating-point, or else integer."""
        on_floats = any(operand.dtype.kind == "f" for operand in operands)
        values: dict[Program, Array | float] = {}
        for term in self.terms:
            match term:
                case Operand(index):
                    values[term] = operands[index]
                case Literal(value):
                    values[term] = value
                case Apply(name, arguments):
                    function = OPERATIONS[name].on_floats if on_floats else OPERATIONS[name].on_integers
                    assert function, "the shape rule admits only operations that the type has"
                    values[term] = function(*(values[argument] for argument in arguments))
        return np.asarray(values[self])


@dataclass(frozen=True)
class Operand(Program):
    """One of the tensors that the program is given."""

    index: int

    def __str__(self) -> str:
        return f"x{self.index}"


@dataclass(frozen=True)
class Literal(Program):
    """A number."""

    value: float

    def __str__(self) -> str:
        return repr(float(self.value))

    # Compared as text, so that NaN equals itself and the two zeros differ.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


@dataclass(frozen=True)
class Apply(Program):
    """An operation from `OPERATIONS`."""

    operation: str
    arguments: tuple[Program, ...]

    def __post_init__(self) -> None:
        arity = OPERATIONS[checks.choice("operation", self.operation, OPERATIONS)].arity
        if len(self.arguments) != arity:
            raise GraphError(f"{self.operation} takes {arity} arguments, got {len(self.arguments)}")

    def __str__(self) -> str:
        return f"{self.operation}({', '.join(map(str, self.arguments))})"

    # Arguments are shared, so walking them as a tree can take exponential time.
    @cached_property
    def _hash(self) -> int:
        return hash((list(OPERATIONS).index(self.operation), self.arguments))

    def __hash__(self) -> int:
        return self._hash


def apply(operation: str, *arguments: ProgramLike) -> Program:
    """The program `operation(*arguments)`, in which numbers become literals."""
    return Apply(
        operation,
        tuple(a if isinstance(a, Program) else Literal(checks.number("an argument", a)) for a in arguments),
    )
