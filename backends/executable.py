"""What `Backend.compile` returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from graphdsl.nodes import Array, Graph, Input, Node, Output, Tensor, TensorInfo

from .function import Function

Executable: TypeAlias = Callable[[Sequence[Any]], Sequence[Any]]
"""Takes a graph's inputs, already checked, and returns new arrays for its outputs. Any thread may call it."""

Shortcut: TypeAlias = Callable[[tuple[Any, ...]], Sequence[Any] | None]
"""An executable's `shortcut`, if it has one, takes a caller's arrays unchecked. It returns None unless they suit it."""


def no_shortcut(arrays: tuple[Any, ...]) -> None:
    return None


class Stepwise(ABC):
    """An executable that can write into its caller's arrays, and that can be watched step by step."""

    functions: Sequence[Function]
    """One for each step."""
    working_bytes: int
    """What a run needs besides weights, inputs and outputs."""

    @abstractmethod
    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> Sequence[Any]:
        """`outputs` is empty, or has for each output an array that `Backend.writes_directly` accepts, or None."""

    @abstractmethod
    def trace(self, inputs: Sequence[Any], observe: Callable[[int, Sequence[Array]], object]) -> Sequence[Any]:
        """Run, and give `observe` each step's index with copies of its outputs."""

    @abstractmethod
    def time_steps(self, inputs: Sequence[Any]) -> Sequence[tuple[float, float]]:
        """When each step of one run starts and ends, in seconds from any origin."""


def graph_of(node: Node, inputs: Sequence[Tensor], infos: Sequence[TensorInfo] = ()) -> Graph:
    """A graph of this node alone. It keeps the constants among `inputs`, and takes the others from its caller.

    `infos` describe the inputs at other sizes than their own.
    """
    graph = Graph(specialised=True)
    operands = [
        graph.add(Input.like(infos[index] if infos else x.info, f"input {index}") if x.value is None else x.node)
        for index, x in enumerate(inputs)
    ]
    for port, result in enumerate(graph.add_all(replace(node), *operands)):
        graph.add_all(Output(name=f"output {port}"), result)
    return graph
