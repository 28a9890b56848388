"""Assertions about what a mutator does."""

from collections.abc import Sequence
from typing import Any

from graphdsl.mutators import Mutator, MutatorError, Report, mutate, resolve_mutators
from graphdsl.nodes import Constant, Graph, Input, Node, Output, specialise
from graphdsl.stream import Stream

from .inputs import given_or_random


def assert_fires(
    mutator: Mutator | str,
    stream: Stream,
    inputs: Any = None,
    *,
    times: int | None = None,
    after: Sequence[Mutator | str] = (),
    tolerance: float | None = None,
) -> Graph:
    """`mutator` changes the graph (in `times` rewrites, if given) and keeps the outputs. Returns the new graph.

    The mutators in `after` run first. `inputs` are random by default.
    """
    __tracebackhide__ = True
    graph, report = _run(mutator, stream, inputs, after, tolerance)
    if not report.fired or times not in (None, len(report.fired)):
        raise AssertionError(f"expected {times or 'some'} rewrites, got {len(report.fired)}:\n{report}")
    return graph


def assert_does_not_fire(
    mutator: Mutator | str,
    stream: Stream,
    inputs: Any = None,
    *,
    reason: str | None = None,
    after: Sequence[Mutator | str] = (),
) -> None:
    """`mutator` leaves the graph alone and, if `reason` is given, declines a match with those words."""
    __tracebackhide__ = True
    _, report = _run(mutator, stream, inputs, after, None)
    if report.fired:
        raise AssertionError(f"expected no rewrite, got {len(report.fired)}:\n{report}")
    if reason is not None and not any(reason in event.reason for event in report.declined):
        raise AssertionError(f"no match was declined because {reason!r}:\n{report}")


def operators(graph: Graph) -> list[Node]:
    """The nodes that do work, in order: all but inputs, constants and outputs."""
    return [node for node in graph.in_order() if not isinstance(node, Input | Constant | Output)]


def _run(
    mutator: Mutator | str, stream: Stream, inputs: Any, after: Sequence[Mutator | str], tolerance: float | None
) -> tuple[Graph, Report]:
    __tracebackhide__ = True
    arrays = given_or_random(stream, inputs)
    graph = specialise(stream.finished_graph(), {name: array.shape for name, array in arrays.items()})
    try:
        mutate(graph, resolve_mutators(after), arrays, tolerance)
        return graph, mutate(graph, resolve_mutators([mutator]), arrays, tolerance)
    except MutatorError as error:
        raise AssertionError(str(error)) from error
