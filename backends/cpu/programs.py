"""Compiles elementwise programs for the kernels' interpreter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphdsl.cython_kernels import arguments
from graphdsl.nodes import Apply, Literal, Operand, Program, apply

from ..function import require
from .kernel_function import Fields, Linker

_MAIN = Operand(0)
_SLOW = {"exp": 5, "erf": 14, "tanh": 9, "sigmoid": 7, "softplus": 10, "elu": 8, "silu": 7, "gelu": 12, "div": 3}


def require_short(program: Program | None) -> None:
    """The bound leaves room for every clamp to become two instructions."""
    if program:
        clamps = sum(isinstance(term, Apply) and term.operation == "clamp" for term in program.terms)
        require(len(program.terms) + program.arity + clamps < arguments.VALUES, "the program is too long")


def cycles_per_vector(program: Program | None) -> float:
    terms = program.terms if program else ()
    return sum(_SLOW.get(term.operation, 1.5) for term in terms if isinstance(term, Apply))


def compile_program(
    linker: Linker, lanes: int, program: Program, space: Fields, operands: Sequence[Fields], main: Program = _MAIN
) -> Fields:
    """The instructions that are left once the term `main` is known. `operands` are those from 1 on."""
    needed = {program}
    for term in reversed(program.terms):
        if term in needed and term != main and isinstance(term, Apply):
            needed.update(term.arguments)
    terms = [term for term in program.terms if term in needed and term != main]
    used = [term for term in terms if isinstance(term, Operand)]
    literals = [term for term in terms if isinstance(term, Literal)]
    numbers = {term: number for number, term in enumerate([main, *used, *literals])}
    first_result = len(numbers)
    instructions: list[bytes] = []

    def emit(operation: str, *values: int) -> int:
        fields = {"operation": arguments.Operation[operation.upper()], "arguments": (*values, 0, 0)[:3]}
        instructions.append(arguments.instruction(fields))
        return first_result + len(instructions) - 1

    for term in terms:
        if isinstance(term, Apply):
            values = [numbers[argument] for argument in term.arguments]
            if term.operation == "clamp" and not _bounds(term):
                numbers[term] = emit("min", emit("max", *values[:2]), values[2])  # these keep a bound's NaN
            else:
                numbers[term] = emit(term.operation, *values)
    if not instructions and program != main:
        emit("copy", numbers[program])
    with np.errstate(over="ignore"):
        vectors = linker.table([[literal.value] * lanes for literal in literals])
    return {
        "space": space,
        "operand_count": len(used),
        "operands": linker.structs([arguments.operand(operands[term.index - 1]) for term in used]),
        "literal_count": len(literals),
        "literals": vectors,
        "instruction_count": len(instructions),
        "instructions": linker.structs(instructions),
    }


def always_writing(program: Program) -> Program:
    """`program`, made to store its result even if that is its main operand unchanged."""
    return apply("mul", program, 1) if program == _MAIN else program


def _bounds(term: Program) -> tuple[float, float] | None:
    match term:
        case Apply("clamp", (_, Literal(low), Literal(high))) if not math.isnan(low) and not math.isnan(high):
            return low, high
    return None


@dataclass(frozen=True)
class InRegisters:
    """The start of an epilogue that a tile can do before it is stored: add an operand, then clamp."""

    term: Program
    residual: int | None
    bounds: tuple[float, float] | None

    @staticmethod
    def of(program: Program, addable: Sequence[int]) -> InRegisters:
        """`addable` lists the operands that the tile could add."""

        def only_reader(term: Program) -> Apply | None:
            readers = [other for other in program.terms if isinstance(other, Apply) and term in other.arguments]
            return readers[0] if len(readers) == 1 else None

        term: Program = _MAIN
        residual = None
        if reader := only_reader(term):
            for index in addable:
                if reader in (term + Operand(index), Operand(index) + term) and only_reader(Operand(index)):
                    term, residual = reader, index
                    break
        if (reader := only_reader(term)) and (bounds := _bounds(reader)):
            return InRegisters(reader, residual, bounds)
        return InRegisters(term, residual, None)
