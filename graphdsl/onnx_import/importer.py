"""Walks an ONNX graph and converts each operator that the wanted outputs need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from graphlib import CycleError, TopologicalSorter
from inspect import signature
from pathlib import Path
from typing import Any

import onnx

from graphdsl.nodes import Constant, Graph, GraphError, Input, Output, Shape, Tensor, UnsupportedError, checks
from graphdsl.quantization.folding import fold_conversions
from graphdsl.stream import Stream

from .model_file import STANDARD_DOMAINS, dtype_of, opset_of, read_model, read_tensor
from .table import CONVERTERS, Builder, require

_signature = cache(signature)


def load_onnx(path: Path, shapes: Mapping[str, Sequence[int]], outputs: Sequence[str] | None) -> Stream:
    stream = Stream(path.stem)
    try:
        model = read_model(path)
        wanted = list(dict.fromkeys(outputs or [value.name for value in model.graph.output]))
        tensors = _Importer(model, path, stream.graph).convert(shapes, wanted)
    except GraphError as error:
        raise type(error)(f"cannot load {path}: {error}") from None
    for name, tensor in zip(wanted, tensors, strict=True):
        stream.add(Output(name=name), tensor)
    stream.graph.prune()
    fold_conversions(stream.graph)
    stream.graph.remove_nodes_from([node for node in stream.graph if not stream.graph.degree(node)])
    return stream.move_to(*stream.graph.output_tensors.values())


class _Importer:
    def __init__(self, model: onnx.ModelProto, path: Path, graph: Graph) -> None:
        self._path, self._graph, self._opset = path, graph, opset_of(model)
        self._operators = list(model.graph.node)
        self._producers = {name: index for index, node in enumerate(self._operators) for name in node.output if name}
        self._initializers = {tensor.name: tensor for tensor in model.graph.initializer}
        self._inputs = {value.name: value for value in model.graph.input if value.name not in self._initializers}
        self._tensors: dict[str, Tensor] = {}

    def convert(self, shapes: Mapping[str, Sequence[int]], wanted: Sequence[str]) -> list[Tensor]:
        """The tensors called `wanted`. It carries on past an unsupported operator, so as to list them all."""
        if strangers := [name for name in shapes if name not in self._inputs]:
            raise GraphError(f"shapes names {strangers}, but the inputs are {list(self._inputs)}")
        operators = self._needed_for(wanted)
        read = {*wanted, *(name for node in operators for name in node.input if name)}
        unsupported = {_kind(node) for node in operators} - CONVERTERS.keys()
        try:
            self._add_inputs(read, shapes)
        except GraphError:
            if not unsupported:
                raise
        for node in operators:
            if _kind(node) in CONVERTERS and all(self._is_available(name) for name in node.input if name):
                try:
                    self._convert(node, read)
                except UnsupportedError as error:
                    unsupported.add(f"{node.op_type} ({error})")
        if unsupported:
            raise UnsupportedError(f"unsupported operators: {', '.join(sorted(unsupported))}")
        return [self._tensor(name) for name in wanted]

    def _needed_for(self, wanted: Sequence[str]) -> list[onnx.NodeProto]:
        """The operators behind these tensors, each after those that it reads."""
        sources: dict[int, list[int]] = {}
        pending = self._producers_of(wanted)
        while pending:
            if (index := pending.pop()) not in sources:
                sources[index] = self._producers_of([name for name in self._operators[index].input if name])
                pending += sources[index]
        try:
            return [self._operators[index] for index in TopologicalSorter(sources).static_order()]
        except CycleError as error:
            raise GraphError(f"the graph has a cycle through {self._operators[error.args[1][0]].output}") from None

    def _producers_of(self, names: Sequence[str]) -> list[int]:
        for name in names:
            if not (name in self._producers or name in self._initializers or name in self._inputs):
                nearest = get_close_matches(str(name), map(str, [*self._producers, *self._inputs]), cutoff=0)
                raise GraphError(f"no tensor is called {name!r}; the nearest names are {nearest}")
        return [self._producers[name] for name in names if name in self._producers]

    def _add_inputs(self, read: set[str], shapes: Mapping[str, Sequence[int]]) -> None:
        for name, value in self._inputs.items():
            if name in read:
                if not value.type.HasField("tensor_type"):
                    raise UnsupportedError(f"input {name!r} must be a tensor, got a {value.type.WhichOneof('value')}")
                try:
                    dtype = dtype_of(value.type.tensor_type.elem_type)
                except UnsupportedError as error:
                    raise UnsupportedError(f"input {name!r}: {error} are not supported") from None
                self._tensors[name] = self._graph.add(Input(_input_shape(value, shapes.get(name)), dtype, name=name))

    def _is_available(self, name: str) -> bool:
        return name in self._tensors or name in self._initializers

    def _tensor(self, name: str) -> Tensor:
        if name not in self._tensors:
            value = read_tensor(self._initializers[name], self._path)
            self._tensors[name] = self._graph.add(Constant(value, name=name))
        return self._tensors[name]

    def _convert(self, node: onnx.NodeProto, read: set[str]) -> None:
        converter = CONVERTERS[_kind(node)]
        builder = Builder(self._graph, node.op_type, node.name or node.output[0], self._opset, len(node.output))
        inputs = [self._tensor(name) if name else None for name in node.input]
        for attribute in node.attribute:
            require(attribute.name in _signature(converter).parameters, f"the attribute {attribute.name}")
        try:
            results = converter(builder, *inputs, **{a.name: self._attribute(a) for a in node.attribute})
        except GraphError as error:
            # Shape rules name their node, which would say the same thing twice.
            cause = str(error).split(f" {builder.name!r}: ", 1)[-1]
            if isinstance(error, UnsupportedError):
                raise UnsupportedError(cause) from None
            raise GraphError(f"{node.op_type} {builder.name!r}: {cause}") from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise GraphError(f"{node.op_type} {builder.name!r} has malformed inputs or attributes: {error}") from error
        results = [results] if isinstance(results, Tensor) else results
        for index, name in enumerate(node.output):
            if name in read:
                require(index < len(results), f"its output {index}")
                self._tensors[name] = results[index]

    def _attribute(self, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            return read_tensor(value, self._path)
        return value.decode() if isinstance(value, bytes) else value


def _kind(node: onnx.NodeProto) -> str:
    return str(node.op_type) if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"


def _input_shape(value: onnx.ValueInfoProto, given: Sequence[int] | None) -> Shape:
    has_rank = value.type.tensor_type.HasField("shape")
    declared = tuple(
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else axis.dim_param or "?"
        for axis in value.type.tensor_type.shape.dim
    )
    if given is None:
        if not has_rank or not all(isinstance(size, int) for size in declared):
            raise GraphError(
                f"input {value.name!r} has free dimensions, {declared if has_rank else 'of any rank'}: "
                f"give its shape with shapes={{{value.name!r}: (...)}}"
            )
        given = tuple(map(int, declared))
    shape = checks.integers(f"the shape of {value.name!r}", given, minimum=0)
    differs = any(isinstance(fixed, int) and fixed != size for fixed, size in zip(declared, shape, strict=False))
    if has_rank and (differs or len(shape) != len(declared)):
        raise GraphError(f"input {value.name!r} must have shape {declared}, got {shape}")
    return shape
