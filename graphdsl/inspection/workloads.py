"""The steps of a plan, as users see them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from graphdsl.backends import Backend, Executable, Function
from graphdsl.backends.executable import Stepwise, graph_of
from graphdsl.backends.function import ReferenceFunction
from graphdsl.nodes import Array, Graph, GraphError, TensorInfo, UnsupportedError


@dataclass(frozen=True, eq=False)
class Workload:
    """One step of a plan. Call it with an array for each of its `inputs` to run it alone."""

    id: int
    """Its place in the plan, which is the same whenever a stream is finalized alike."""
    layers: tuple[str, ...]
    """The names of the layers whose work it does."""
    kernel: str
    inputs: tuple[TensorInfo, ...]
    weights: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    flops: int
    is_fallback: bool
    """Whether NumPy computes it, for want of a kernel."""
    _network: Callable[[], Callable[..., Any] | None] = field(repr=False)

    @property
    def name(self) -> str:
        return "+".join(self.layers)

    def __call__(self, *arrays: Any) -> Any:
        if (network := self._network()) is None:
            raise GraphError(f"step {self.id} can no longer run: a profile does not keep the plan that it timed")
        return network(*arrays)

    def borrowed(self) -> Workload:
        """A copy that holds no weights and can be pickled. It runs only as long as this one exists."""
        return replace(self, _network=_WeakLink(weakref.ref(self)))


class _WeakLink:
    def __init__(self, lender: Callable[[], Workload | None] = lambda: None) -> None:
        self._lender = lender

    def __call__(self) -> Workload | None:
        return self._lender()

    def __reduce__(self) -> tuple[Any, ...]:
        return _WeakLink, ()


def stepwise(executable: Executable, backend: Backend) -> Stepwise:
    if not isinstance(executable, Stepwise):
        raise UnsupportedError(f"the target {backend.target!r} does not show its steps")
    return executable


def workloads_of(
    functions: Sequence[Function], layer_names: Collection[str], finalize: Callable[[Graph], Callable[..., Any]]
) -> list[Workload]:
    def describe(index: int, function: Function) -> Workload:
        origin, is_fallback = function.origin, isinstance(function, ReferenceFunction)
        return Workload(
            index,
            tuple(_split(function.whole.name, layer_names)),
            f"NumPy {type(function.fused.core).__name__}" if is_fallback else str(function).replace("Function", ""),
            tuple(x.info for x in origin.inputs if x.value is None),
            tuple(x.info for x in origin.inputs if x.value is not None),
            tuple(y.info for y in origin.outputs),
            function.flops,
            is_fallback,
            cache(lambda: finalize(graph_of(origin.node, origin.inputs))),
        )

    return [describe(index, function) for index, function in enumerate(functions)]


def as_described(function: Function, outputs: Sequence[Array]) -> Sequence[Array]:
    """What a step wrote, in the shapes of its workload's `outputs`."""
    for view in function.origin.views:
        outputs = [np.asarray(view.reference(*outputs), order="C")]
    return outputs


def _split(joined: str, layer_names: Collection[str]) -> Iterator[str]:
    """Fusions join names with "+", which a layer's own name may hold too."""
    parts = joined.split("+") if joined else []
    while parts:
        count = next((n for n in range(len(parts), 1, -1) if "+".join(parts[:n]) in layer_names), 1)
        yield "+".join(parts[:count])
        del parts[:count]
