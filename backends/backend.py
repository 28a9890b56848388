"""What a backend provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from graphdsl.nodes import Graph, GraphError, checks

from .generator import Support

Executable: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]
"""Takes a graph's inputs, already checked, and returns new arrays for its outputs. Any thread may call it."""


class Backend(ABC):
    """Runs graphs on one target. A subclass's constructor takes its further options of `finalize`."""

    precisions: Sequence[str] = ("float32",)
    queue: Any = None
    """Where a device's commands go, for callers whose arrays are on that device."""

    def __init__(self, target: str, *, threads: int | None = None, precision: str = "float32") -> None:
        self.target = target
        self.threads = None if threads is None else checks.integer("threads", threads, 1, 1024)
        self.precision = checks.choice(f"precision on the target {target!r}", precision, self.precisions)

    @classmethod
    @abstractmethod
    def targets(cls) -> list[str]:
        """The names of the targets that this machine can run."""

    @abstractmethod
    def compile(self, graph: Graph) -> Executable:
        """Prepare a specialised graph, leaving it unchanged."""

    def support(self, graph: Graph) -> list[Support]:
        """Whether each node of a specialised graph, which may be used up, has a function here."""
        return [Support(node) for node in graph.in_order()]

    def as_input(self, value: Any) -> Any:
        """What a caller passed, as something with `shape` and `dtype` that executables can read."""
        try:
            return np.asarray(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise GraphError(f"expected an array as input, got a {type(value).__name__}: {error}") from None
