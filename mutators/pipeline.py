"""Runs mutators over a graph until it settles, and holds each to account."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from graphdsl.nodes import Array, Graph, GraphError

from .invariants import Invariants
from .report import Event, Report
from .verification import Verifier

Mutator: TypeAlias = Callable[[Graph], bool]
"""Changes a specialised graph in place, and returns whether it did."""

_SPARE_ROUNDS = 16
_LARGEST_GROWTH = 64


class MutatorError(GraphError):
    """A mutator raised, broke the graph, changed an answer or never settled."""

    def __init__(self, mutator: str, fault: str) -> None:
        super().__init__(mutator, fault)
        self.mutator = mutator

    def __str__(self) -> str:
        return "the mutator {!r} {}".format(*self.args)


def name_of(mutator: Mutator) -> str:
    function = getattr(mutator, "func", mutator)  # sees through functools.partial
    return getattr(function, "__name__", type(function).__name__)


def mutate(
    graph: Graph,
    mutators: Sequence[Mutator],
    verify: Mapping[str, Array] | None = None,
    tolerance: float | None = None,
) -> Report:
    """Apply `mutators` in turn, round after round, until none has anything left to do.

    With `verify`, the reference runs on those inputs after every change, and the outputs must stay the same.
    """
    if not mutators:
        return Report()
    run = _Run(graph, None if verify is None else Verifier(graph, verify, tolerance))
    graph.graph["report"] = run.report
    try:
        run.settle(mutators)
    finally:
        graph.graph.pop("report", None)
    return run.report


class _Run:
    def __init__(self, graph: Graph, verifier: Verifier | None) -> None:
        self.graph, self.verifier = graph, verifier
        self.invariants, self.report = Invariants(graph), Report()

    def settle(self, mutators: Sequence[Mutator]) -> None:
        size = len(self.graph)
        busy = self._round(mutators)
        size = max(size, len(self.graph))
        # A mutator may rewrite just one node in each call, so a large graph is allowed more rounds.
        for _ in range(size + _SPARE_ROUNDS):
            if not busy or len(self.graph) > size * _LARGEST_GROWTH:
                break
            busy = self._round(mutators)
        if busy:
            others = f", in turn with {', '.join(map(repr, busy[:-1]))}" if busy[:-1] else ""
            raise MutatorError(busy[-1], f"never settles: it reports a change every time it runs{others}")

    def _round(self, mutators: Iterable[Mutator]) -> list[str]:
        return [name_of(mutator) for mutator in mutators if self._apply(mutator)]

    def _apply(self, mutator: Mutator) -> bool:
        name, fired, revision = name_of(mutator), len(self.report.fired), self.graph.revision
        fault = "failed"
        try:
            changed = bool(mutator(self.graph))
            if not changed and self.graph.revision is revision:
                return False
            fault = "broke the graph"
            self.invariants.check(self.graph)
            change = self.verifier.change(self.graph) if self.verifier else None
        except Exception as error:
            cause = str(error) if isinstance(error, GraphError) else f"{type(error).__name__}: {error}"
            raise MutatorError(name, f"{fault}: {cause}") from error
        if change:
            raise MutatorError(name, f"changed the answer: {change}")
        if changed and len(self.report.fired) == fired:
            self.report.add(Event(name))
        return changed
