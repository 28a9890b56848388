"""Runs mutators over a graph."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from graphdsl.nodes import Graph

Mutator: TypeAlias = Callable[[Graph], bool]


def mutate(graph: Graph, mutators: Sequence[Mutator]) -> None:
    for mutator in mutators:
        mutator(graph)
