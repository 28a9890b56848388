"""The table of operators, and what a row of it has to work with.

Rows see real values: the importer dequantises their inputs and quantises their results, and folds that afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from inspect import signature
from typing import Any, TypeAlias

import numpy as np

from graphdsl.importing.builder import Builder, known, require
from graphdsl.importing.tflite_operator import TFLiteOperator
from graphdsl.nodes import (
    Array,
    Elementwise,
    Graph,
    GraphError,
    Node,
    Operand,
    Permute,
    Program,
    Tensor,
    UnsupportedError,
    activation,
    apply,
)
from graphdsl.rows import Rows

from .layout import through_permutes

Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
"""Takes a `Build`, the operator's inputs (None where one is omitted), and as keywords the options that it names."""

CONVERTERS: Rows[str, Converter] = Rows()
converts = CONVERTERS.enter

ACTIVATIONS: Sequence[Program] = (
    Operand(0),
    activation("relu"),
    apply("clamp", Operand(0), -1, 1),
    activation("relu6"),
    activation("tanh"),
)
"""By their numbers in the schema."""


@dataclass(frozen=True)
class Build(Builder):
    """Keeps images channels-first between operators. `types` are those that the file declares for the outputs."""

    types: Sequence[str] = ()

    def add_all(self, node: Node, *inputs: Tensor | None) -> Sequence[Tensor]:
        plain = Builder(self.graph, self.operator, self.name, self.opset, self.output_count)
        return through_permutes(plain, node, [tensor for tensor in inputs if tensor])

    def channels_first(self, x: Tensor) -> Tensor:
        return self.add(Permute((0, x.info.rank - 1, *range(1, x.info.rank - 1))), x)

    def channels_last(self, x: Tensor) -> Tensor:
        return self.add(Permute((0, *range(2, x.info.rank), 1)), x)

    def folded(self, x: Tensor) -> Tensor:
        """The real values of a quantised constant as a constant, and any other tensor as it is."""
        sources = self.graph.inputs(x.node)
        is_constant = isinstance(x.node, Elementwise) and all(source.value is not None for source in sources)
        return self.add(x.node, *sources) if is_constant else x

    def real(self, x: Tensor, what: str) -> Array:
        return known(self.folded(x), what)

    def integer(self, x: Tensor, what: str) -> int:
        return int(known(x, what).item())

    def cast(self, x: Tensor, dtype: np.dtype[Any] | str) -> Tensor:
        return x if x.dtype == dtype else self.add(Elementwise(Operand(0), "wrap", dtype), x)


def activation_numbered(number: int) -> Program:
    require(0 <= number < len(ACTIVATIONS), f"fused activation {number}")
    return ACTIVATIONS[number]


def convert(operator: TFLiteOperator, graph: Graph, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    build, rest = Build(graph, operator.kind, operator.name, 0, len(operator.types), operator.types), list(inputs)
    try:
        results = _apply_row(
            build, [rest.pop(0) if there else None for there in operator.given], dict(operator.options)
        )
    except GraphError as error:
        # Shape rules name their node, which would say the same thing twice.
        cause = str(error).split(f" {operator.name!r}: ", 1)[-1]
        error.args = (f"{operator.kind} ({cause})" if isinstance(error, UnsupportedError) else f"{operator}: {cause}",)
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise GraphError(f"{operator} has malformed inputs or options: {error}") from error
    if len(results) != len(operator.types):
        raise GraphError(f"{operator} gives {len(results)} outputs, but the file lists {len(operator.types)}")
    return results


def _apply_row(build: Build, inputs: Sequence[Tensor | None], options: Mapping[str, Any]) -> Sequence[Tensor]:
    """And then the fused activation, unless the row takes that itself."""
    converter = CONVERTERS[build.operator]
    taken = {name: value for name, value in options.items() if name in _parameters(converter)}
    results = converter(build, *inputs, **taken)
    results = [results] if isinstance(results, Tensor) else results
    if (number := options.get("fused_activation_function")) and "fused_activation_function" not in taken:
        return [build.compute(activation_numbered(number), result) for result in results]
    return results


@cache
def _parameters(converter: Converter) -> set[str]:
    return {name for name, given in signature(converter).parameters.items() if given.kind is given.KEYWORD_ONLY}
