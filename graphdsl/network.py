"""A finalized graph, ready to run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from graphdsl.backends import Backend, Executable
from graphdsl.mutators import Mutator, Report, mutate
from graphdsl.nodes import Array, Graph, GraphError, Input, Shape, TensorInfo, specialise

_Signature: TypeAlias = tuple[tuple[Shape, Any], ...]
_KEPT_PLANS = 8


class Network:
    """Made by `Stream.finalize`. Any thread may call it at any time."""

    def __init__(self, source: Graph, backend: Backend, mutators: Sequence[Mutator], verify: Any = None) -> None:
        self.backend = backend
        self.graph = specialise(source)
        samples = None if verify is None else named_inputs(source, verify)
        if samples and any(samples[name].shape != t.shape for name, t in source.input_tensors.items()):
            # Samples of another dynamic size can vouch only for the graph of that size.
            mutate(specialise(source, {name: array.shape for name, array in samples.items()}), mutators, samples)
            samples = None
        self.report: Report = mutate(self.graph, mutators, samples)
        self.inputs: dict[str, TensorInfo] = {name: t.info for name, t in self.graph.input_tensors.items()}
        self.outputs: dict[str, TensorInfo] = {name: t.info for name, t in self.graph.output_tensors.items()}
        self._signature = [(info.shape, info.dtype) for info in self.inputs.values()]
        self._executable = backend.compile(self.graph)
        self._executable_for = lru_cache(_KEPT_PLANS)(partial(_compile_for, source, backend, mutators))

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {info}" for name, info in ends.items()) for ends in (self.inputs, self.outputs)
        )
        return f"<Network ({inputs}) -> ({outputs}) on {self.target}>"

    @property
    def target(self) -> str:
        """What the network runs on. For "cpu", this is the instruction set that was chosen."""
        return self.backend.target

    @property
    def queue(self) -> Any:
        """The `pyopencl.CommandQueue` that an "opencl" network runs on, and None for other targets."""
        return self.backend.queue

    def __call__(self, *arrays: Any) -> Any:
        """Run on inputs in order of creation. Returns the one output, or a tuple of them."""
        results = self._run(arrays)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Run on inputs by name, and return the outputs by name."""
        return dict(zip(self.outputs, self._run(_in_order(inputs, self.inputs)), strict=True))

    def _run(self, values: Sequence[Any]) -> Sequence[Any]:
        arrays = list(map(self.backend.as_input, values))
        signature = [(array.shape, array.dtype) for array in arrays]
        if signature == self._signature:
            return self._executable(arrays)
        return self._executable_for(tuple(signature))(arrays)


def named_inputs(graph: Graph, inputs: Any) -> dict[str, Array]:
    """A mapping, a tuple or list of arrays, or one array, as the checked inputs of `graph` by name."""
    declared = graph.input_tensors
    if isinstance(inputs, Mapping):
        inputs = _in_order(inputs, declared)
    try:
        arrays = [np.asarray(value) for value in (inputs if isinstance(inputs, tuple | list) else [inputs])]
    except (TypeError, ValueError, RuntimeError) as error:
        raise GraphError(f"expected arrays as sample inputs: {error}") from None
    _check_signature(graph, tuple((array.shape, array.dtype) for array in arrays))
    return dict(zip(declared, arrays, strict=True))


def _in_order(inputs: Mapping[str, Any], declared: Mapping[str, object]) -> list[Any]:
    if not isinstance(inputs, Mapping):
        raise GraphError(f"expected a mapping with the inputs {list(declared)}, got a {type(inputs).__name__}")
    if inputs.keys() != declared.keys():
        raise GraphError(f"expected the inputs {list(declared)}, got {list(inputs)}")
    return [inputs[name] for name in declared]


def _compile_for(source: Graph, backend: Backend, mutators: Sequence[Mutator], given: _Signature) -> Executable:
    """A plan for inputs of other sizes than were declared, if they differ only on dynamic axes."""
    _check_signature(source, given)
    graph = specialise(source, {name: shape for name, (shape, _) in zip(source.input_tensors, given, strict=True)})
    mutate(graph, mutators)
    return backend.compile(graph)


def _check_signature(source: Graph, given: _Signature) -> None:
    declared = source.input_tensors
    if len(given) != len(declared):
        raise GraphError(f"expected {len(declared)} inputs {list(declared)}, got {len(given)}")
    for (name, tensor), (shape, dtype) in zip(declared.items(), given, strict=True):
        assert isinstance(tensor.node, Input)
        if dtype != tensor.dtype:
            raise GraphError(f"input {name!r} must have dtype {tensor.dtype}, got {dtype}")
        free = tensor.node.specialise().dynamic
        expected = ["any" if axis in free else size for axis, size in enumerate(tensor.shape)]
        if len(shape) != len(expected) or any(e not in ("any", s) for e, s in zip(expected, shape, strict=True)):
            raise GraphError(f"input {name!r} must have shape {tuple(expected)}, got {shape}")
