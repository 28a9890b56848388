"""The record of what the mutators did to a graph, and what they declined to do."""

from collections.abc import Iterator
from typing import NamedTuple

from graphdsl.nodes import Graph, Node


class Event(NamedTuple):
    """`mutator` rewrote `nodes` or, if there is a `reason`, matched them and left them alone."""

    mutator: str
    nodes: tuple[str, ...] = ()
    reason: str = ""

    def __str__(self) -> str:
        where = f" on {' -> '.join(self.nodes)}" if self.nodes else ""
        return f"{self.mutator} declined{where}: {self.reason}" if self.reason else f"{self.mutator} fired{where}"


class Report:
    """Every rewrite in order, then every near match once. Print it, or read `fired` and `declined`."""

    def __init__(self) -> None:
        self.fired: list[Event] = []
        self._declined: dict[Event, None] = {}

    @property
    def declined(self) -> list[Event]:
        return list(self._declined)

    def __iter__(self) -> Iterator[Event]:
        return iter([*self.fired, *self._declined])

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "no mutator matched"

    def add(self, event: Event) -> None:
        if event.reason:
            self._declined[event] = None
        else:
            self.fired.append(event)


def record(graph: Graph, mutator: str, *nodes: Node, reason: str = "") -> None:
    """Note a rewrite of `nodes`, or the reason against one, in the report of the run that `graph` is in."""
    if report := graph.graph.get("report"):
        report.add(Event(mutator, tuple(map(str, nodes)), reason))
