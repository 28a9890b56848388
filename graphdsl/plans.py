"""A graph's plans, one for each set of input sizes that it is run on."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from threading import RLock
from typing import Any, TypeAlias

import numpy as np

from graphdsl.backends import Backend, Executable
from graphdsl.backends.executable import Shortcut, no_shortcut
from graphdsl.mutators import Mutator, Report, mutate
from graphdsl.nodes import Array, Constant, Graph, GraphError, Input, Shape, Tensor, checks, specialise
from graphdsl.nodes.derived import derivations
from graphdsl.nodes.outline import FreeSizeError
from graphdsl.nodes.specialisation import has_free_sizes

from .collector import collector_paused
from .inspection import Workload

_Signature: TypeAlias = tuple[tuple[Shape, Any], ...]

# Small plans are kept in greater number, as a text model meets many lengths.
_FEWEST_PLANS, _MOST_PLANS = 8, 16
_KEPT_BYTES = 32 << 20


@dataclass
class Prepared:
    """The graph at one set of sizes, after the mutators, and what runs it."""

    graph: Graph
    report: Report
    executable: Executable
    last_use: int = 0
    workloads: Sequence[Workload] = ()
    """Described when first asked for. Profiles borrow these."""


class Plans:
    """Keeps the plan for the declared sizes, if there are any, and those for the other sizes that were used last."""

    def __init__(self, source: Graph, backend: Backend, mutators: Sequence[Mutator], verify: Any = None) -> None:
        self._source, self._backend, self._mutators = source, backend, mutators
        self._resized: dict[_Signature, Prepared] = {}
        self._packed: dict[Constant, Sequence[Constant]] = {}
        self._uses = count(1)
        self._locks: dict[int, RLock] = {}  # by process: a forked child may inherit one that is held
        self._declared: Prepared | None = None
        self.shortcut: Shortcut = no_shortcut
        """That of the plan which was used last."""
        self._signature: list[tuple[Shape, Any]] | None = None
        samples = None if verify is None else named_inputs(source, verify)
        free = has_free_sizes(source)
        if samples and (free or any(samples[name].shape != t.shape for name, t in source.input_tensors.items())):
            # Samples of another dynamic size can vouch only for the graph of that size.
            mutate(specialise(source, {name: array.shape for name, array in samples.items()}), mutators, samples)
            samples = None
        if not free:
            self._declared = self._prepare({}, samples)
            self._signature = [(tensor.shape, tensor.dtype) for tensor in source.input_tensors.values()]

    @property
    def declared(self) -> Prepared:
        """The plan for the declared sizes. Where those are free, it is the plan that was used last."""
        if plan := self._declared or max(self._resized.values(), key=lambda plan: plan.last_use, default=None):
            return plan
        raise FreeSizeError("nothing is planned yet, as the inputs have free sizes: run the network, or give inputs")

    def for_inputs(self, arrays: Sequence[Any]) -> Prepared:
        """The plan for anything with these shapes and dtypes, or a GraphError if the graph does not take them."""
        signature = [(array.shape, array.dtype) for array in arrays]
        if self._declared and signature == self._signature:
            plan = self._declared
        else:
            plan = self._resized.get(key := tuple(signature)) or self._add(key)
            plan.last_use = next(self._uses)
        self.shortcut = getattr(plan.executable, "shortcut", no_shortcut)
        return plan

    def _add(self, signature: _Signature) -> Prepared:
        """One thread plans at a time, so that no weight is packed twice. Runs of other sizes go on meanwhile."""
        _check_signature(self._source, signature)
        with self._locks.setdefault(os.getpid(), RLock()), collector_paused():
            if plan := self._resized.get(signature):
                return plan
            shapes = {name: shape for name, (shape, _) in zip(self._source.input_tensors, signature, strict=True)}
            plan = self._prepare(shapes)
            self._resized = _most_recent(self._resized) | {signature: plan}  # a new one: other threads read the old
            return plan

    def _prepare(self, shapes: Mapping[str, Shape], samples: dict[str, Array] | None = None) -> Prepared:
        graph = specialise(self._source, shapes)
        report = mutate(graph, self._mutators, samples)
        with derivations() as packed:
            executable = self._backend.compile(graph)
        if shapes or any(isinstance(node, Input) and node.dynamic for node in graph):
            self._keep_packed(graph, self._packed | packed)
        return Prepared(graph, report, executable, next(self._uses))

    def _keep_packed(self, graph: Graph, packed: Mapping[Constant, Sequence[Constant]]) -> None:
        """Each form of a weight outlives the plans that use it. What was made of one size's constants does not."""
        self._packed = {}
        for constant, sources in packed.items():
            if sources and all(source in graph or source in self._packed for source in sources):
                self._packed[constant] = sources


def _most_recent(plans: Mapping[_Signature, Prepared]) -> dict[_Signature, Prepared]:
    """As many as leave room for one more."""
    kept: dict[_Signature, Prepared] = {}
    total = 0
    for signature, plan in sorted(plans.items(), key=lambda item: -item[1].last_use):
        total += getattr(plan.executable, "working_bytes", 0)
        if len(kept) + 1 >= (_MOST_PLANS if total <= _KEPT_BYTES else _FEWEST_PLANS):
            break
        kept[signature] = plan
    return kept


def named_inputs(graph: Graph, inputs: Any) -> dict[str, Array]:
    """A mapping, a tuple or list of arrays, or one array, as the checked inputs of `graph` by name."""
    declared = graph.input_tensors
    if isinstance(inputs, Mapping):
        inputs = in_order(inputs, declared)
    try:
        arrays = [np.asarray(value) for value in (inputs if isinstance(inputs, tuple | list) else [inputs])]
    except (TypeError, ValueError, RuntimeError) as error:
        raise GraphError(f"expected arrays as sample inputs: {error}") from None
    _check_signature(graph, tuple((array.shape, array.dtype) for array in arrays))
    return dict(zip(declared, arrays, strict=True))


def checked_shapes(graph: Graph, shapes: Mapping[str, Shape] | None) -> dict[str, Shape]:
    """Shapes for some of the inputs, which may differ from the declared ones only on dynamic axes."""
    declared = graph.input_tensors
    if shapes is None:
        return {}
    if not isinstance(shapes, Mapping) or not shapes.keys() <= declared.keys():
        raise GraphError(f"shapes must map some of the inputs {list(declared)} to shapes, got {shapes!r:.80}")
    checked = {name: checks.integers(f"the shape of {name!r}", shape, minimum=0) for name, shape in shapes.items()}
    for name, shape in checked.items():
        _check_shape(declared[name], shape)
    return checked


def in_order(inputs: Mapping[str, Any], declared: Mapping[str, object]) -> list[Any]:
    if not isinstance(inputs, Mapping):
        raise GraphError(f"expected a mapping with the inputs {list(declared)}, got a {type(inputs).__name__}")
    if inputs.keys() != declared.keys():
        raise GraphError(f"expected the inputs {list(declared)}, got {list(inputs)}")
    return [inputs[name] for name in declared]


def _check_signature(source: Graph, given: _Signature) -> None:
    declared = source.input_tensors
    if len(given) != len(declared):
        raise GraphError(f"expected {len(declared)} inputs {list(declared)}, got {len(given)}")
    for (name, tensor), (shape, dtype) in zip(declared.items(), given, strict=True):
        if dtype != tensor.dtype:
            raise GraphError(f"input {name!r} must have dtype {tensor.dtype}, got {dtype}")
        _check_shape(tensor, shape)


def _check_shape(declared: Tensor, shape: Shape) -> None:
    node = declared.node
    assert isinstance(node, Input)
    if (sizes := declared.info.sizes) is not None:
        free = node.specialise().dynamic
        expected = ["any" if axis in free else size for axis, size in enumerate(sizes)]
        if len(shape) != len(expected) or any(e not in ("any", s) for e, s in zip(expected, shape, strict=True)):
            raise GraphError(f"input {node.name!r} must have shape {tuple(expected)}, got {shape}")
