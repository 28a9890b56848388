"""Names the operators and their tensors, and writes them as a file."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper

from graphdsl import onnx_domain
from graphdsl.backends.files import save
from graphdsl.importing.names import Names
from graphdsl.nodes import Array, Graph, GraphError, Input, Tensor
from graphdsl.nodes.outline import Outline

from .table import OPSET, Branch, Operator, Wire, element_type, type_of
from .walk import Fragment, Walk

_IR_VERSION = 10
_LARGEST_MESSAGE = 2**31 - 2**26  # Protocol Buffers' limit, less room for the weights' own descriptions
_SMALLEST_EXTERNAL = 1024  # runtimes want the constants that decide shapes in the model itself
_ALIGNMENT = 4096


def export_onnx(graph: Graph, name: str, path: Path) -> None:
    for node in graph:
        if _as_text(node.name) != node.name:
            raise GraphError(f"names in ONNX are UTF-8, which cannot hold that of {node}: rename it")
    model, weights = _model(graph, _as_text(name))
    inside = dict(weights)
    if model.ByteSize() + sum(value.nbytes for value in weights.values()) > _LARGEST_MESSAGE:
        outside = {key: inside.pop(key) for key, value in weights.items() if value.nbytes >= _SMALLEST_EXTERNAL}
        model.graph.initializer.extend(_save_beside(path, outside))
    for key, value in inside.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, key))
    save(path, model.SerializeToString())


def _as_text(name: str) -> str:
    """Without lone surrogates, as which Python reads a file name that is not UTF-8."""
    return name.encode(errors="replace").decode()


def _save_beside(path: Path, weights: Mapping[str, Array]) -> list[TensorProto]:
    """The file is named after its contents, so the model that it is about to replace keeps its own weights."""
    parts: list[bytes | memoryview] = []
    tensors, offset, digest = [], 0, hashlib.sha256()
    for name, value in weights.items():
        tensor = TensorProto(name=name, dims=value.shape, data_type=element_type(value.dtype))
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="offset", value=str(offset))
        tensor.external_data.add(key="length", value=str(value.nbytes))
        tensors.append(tensor)
        parts += [np.ascontiguousarray(value, value.dtype.newbyteorder("<")).data, bytes(-value.nbytes % _ALIGNMENT)]
        offset += value.nbytes + len(parts[-1])
    for part in parts:
        digest.update(part)
    location = f"{_as_text(path.name)}.{digest.hexdigest()[:12]}.data"
    save(path.with_name(location), *parts)
    for tensor in tensors:
        tensor.external_data.add(key="location", value=location)
    return tensors


def _model(graph: Graph, name: str) -> tuple[ModelProto, dict[str, Array]]:
    """The model without its weights, and those."""
    free = {key: _free_axes(tensor) for key, tensor in graph.input_tensors.items()}
    walk = Walk()
    inputs = {
        key: Wire(key, tensor.info, fixed=not free[key] and not isinstance(tensor.info, Outline))
        for key, tensor in graph.input_tensors.items()
    }
    whole = walk.graph(graph, inputs, graph.output_tensors.values())
    outputs = _name_outputs(whole, inputs, list(graph.output_tensors))
    read = {wire for operator in (*whole.operators, *whole.notes) for wire in operator.reads}
    constants = [wire for wire in walk.constants.values() if wire in read]
    names = Names()
    for wire in dict.fromkeys([*inputs.values(), *outputs, *constants, *_written(whole.operators)]):
        wire.name = names.take(wire.name)

    model = ModelProto(ir_version=_IR_VERSION, producer_name="graphdsl", graph=GraphProto(name=name or "stream"))
    operator_names = Names()
    model.graph.node.extend(_node(operator, operator_names.take(operator.name), names) for operator in whole.operators)
    for key, wire in inputs.items():
        model.graph.input.append(helper.make_value_info(key, type_of(wire.info, free[key])))
    model.graph.output.extend(helper.make_value_info(wire.name, _output_type(wire)) for wire in outputs)
    model.opset_import.append(helper.make_opsetid("", OPSET))
    for domain in sorted({node.domain for node in model.graph.node} - {""}):
        model.opset_import.append(helper.make_opsetid(domain, onnx_domain.VERSION if domain == onnx_domain.NAME else 1))
    quantizations = {w.name: w.info.quantization for w in (*inputs.values(), *constants) if w.info.quantization}
    onnx_domain.write_notes(model, [_node(note, note.name, names) for note in whole.notes], quantizations)
    return model, {wire.name: wire.value for wire in constants if wire.value is not None}


def _written(operators: Iterable[Operator]) -> list[Wire]:
    """The layers' own results come first, so that they keep their names."""
    wires = [wire for operator in operators for wire in operator.outputs]
    return sorted(wires, key=lambda wire: "/" in wire.name)


def _free_axes(x: Tensor) -> dict[int, str | None]:
    """Those of `InputLayer(dynamic=)`, each with a name."""
    assert isinstance(x.node, Input)
    axes = [] if isinstance(x.info, Outline) else [axis % x.info.rank for axis in x.node.dynamic]
    return {axis: f"{x.node.name}_{axis}" for axis in axes}


def _output_type(y: Wire) -> onnx.TypeProto:
    """Behind `InputLayer(dynamic=)`, sizes are those of one example."""
    return type_of(y.info, {} if y.fixed or isinstance(y.info, Outline) else dict.fromkeys(range(y.rank)))


def _name_outputs(whole: Fragment, inputs: Mapping[str, Wire], names: Sequence[str]) -> list[Wire]:
    """A tensor that has to keep another name gets its output name from an Identity."""
    unnamed, outputs = set(_written(whole.operators)), []
    for name, wire in zip(names, whole.outputs, strict=True):
        if name in inputs and inputs[name] is not wire:
            raise GraphError(f"in ONNX, an input and an output cannot both be called {name!r}: rename one of them")
        if wire in unnamed:
            unnamed.remove(wire)
            wire.name = name
        elif name not in inputs:
            source, wire = wire, Wire(name, wire.info, wire.fixed)
            whole.operators.append(Operator("Identity", f"{name}/Identity", [source], [wire], {}))
        outputs.append(wire)
    return outputs


def _node(operator: Operator, name: str, names: Names) -> NodeProto:
    domain, _, kind = operator.kind.rpartition(".")
    inputs, outputs = [wire.name if wire else "" for wire in operator.inputs], [wire.name for wire in operator.outputs]
    while inputs and not inputs[-1]:
        inputs.pop()
    node = helper.make_node(kind, inputs, outputs, name, domain=domain or None)
    node.attribute.extend(_attribute(key, value, names) for key, value in operator.attributes.items())
    return node


def _attribute(key: str, value: Any, names: Names) -> AttributeProto:
    if isinstance(value, Branch):
        outer, value = (
            {name: wire.name for name, wire in value.outer.items()},
            GraphProto.FromString(value.graph.SerializeToString()),
        )
        _rename(value, outer, names)
    return value if isinstance(value, AttributeProto) else helper.make_attribute(key, value)


def _rename(branch: GraphProto, outer: Mapping[str, str], names: Names) -> None:
    own = [*(tensor.name for tensor in branch.initializer), *(name for node in branch.node for name in node.output)]
    new = {**outer, **{name: names.take(name) for name in own if name}}
    for value in (*branch.initializer, *branch.output, *branch.value_info):
        value.name = new.get(value.name, value.name)
    for node in branch.node:
        for tensors in node.input, node.output:
            tensors[:] = [new.get(name, name) for name in tensors]
        for attribute in node.attribute:
            if attribute.type == attribute.GRAPH:
                _rename(attribute.g, new, names)
