"""A finalized graph, ready to run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

from graphdsl.backends import Backend, Executable
from graphdsl.mutators import Mutator, mutate
from graphdsl.nodes import Graph, GraphError, Input, Shape, TensorInfo, specialise

_Signature: TypeAlias = tuple[tuple[Shape, Any], ...]
_KEPT_PLANS = 8


class Network:
    """Made by `Stream.finalize`. Any thread may call it at any time."""

    def __init__(self, source: Graph, backend: Backend, mutators: Sequence[Mutator]) -> None:
        self.backend = backend
        self.graph = specialise(source)
        mutate(self.graph, mutators)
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

    def __call__(self, *arrays: Any) -> Any:
        """Run on inputs in order of creation. Returns the one output, or a tuple of them."""
        results = self._run(arrays)
        return results[0] if len(results) == 1 else tuple(results)

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Run on inputs by name, and return the outputs by name."""
        if not isinstance(inputs, Mapping):
            raise GraphError(f"expected a mapping with the inputs {list(self.inputs)}, got a {type(inputs).__name__}")
        if inputs.keys() != self.inputs.keys():
            raise GraphError(f"expected the inputs {list(self.inputs)}, got {list(inputs)}")
        return dict(zip(self.outputs, self._run([inputs[name] for name in self.inputs]), strict=True))

    def _run(self, values: Sequence[Any]) -> Sequence[Any]:
        arrays = list(map(self.backend.as_input, values))
        signature = [(array.shape, array.dtype) for array in arrays]
        if signature == self._signature:
            return self._executable(arrays)
        return self._executable_for(tuple(signature))(arrays)


def _compile_for(source: Graph, backend: Backend, mutators: Sequence[Mutator], given: _Signature) -> Executable:
    """A plan for inputs of other sizes than were declared, if they differ only on dynamic axes."""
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
    graph = specialise(source, {name: shape for name, (shape, _) in zip(declared, given, strict=True)})
    mutate(graph, mutators)
    return backend.compile(graph)
