"""The operators of a loaded model that are waiting for their sizes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx.version_converter
from onnx import GraphProto, NodeProto, helper

from graphdsl.importing.tflite_operator import TFLiteOperator
from graphdsl.nodes import UnsupportedError
from graphdsl.nodes.arithmetic import INT64
from graphdsl.nodes.fixed_size import FixedSize
from graphdsl.nodes.specialisation import ExactShape
from graphdsl.onnx_import.model_file import domain_of
from graphdsl.onnx_import.scope import DeferredOperator

from .movement import fixed_size
from .table import OPSET, Branch, Wire, Writer, require, type_of, writes

_LARGEST_PARAMETER = 64
_TAKING_A_SHAPE = {"BROADCAST_TO": "Expand", "FILL": "Expand", "RESHAPE": "Reshape", "TILE": "Tile"}


@writes(ExactShape)
def exact_shape(out: Writer, node: ExactShape, x: Wire) -> Wire:
    for axis, size in enumerate(node.outlines[0].shape):
        x = fixed_size(out, FixedSize(axis, size), x)
    return x


@writes(TFLiteOperator)
def tflite_operator(out: Writer, node: TFLiteOperator, *inputs: Wire) -> Wire:
    """Those that work on shapes. Most others come to the same nodes at every size."""
    if node.kind == "SHAPE":
        return out.cast(out.add("Shape", *inputs), INT64, node.types[0])
    if node.kind == "RANGE":
        return out.add("Range", *inputs)
    require("complex64" not in node.types)
    if node.kind == "SQUEEZE":
        return out.add("Squeeze", *inputs, dict(node.options).get("squeeze_dims") or None)
    if node.kind == "EXPAND_DIMS" and inputs[1].value is not None:
        return out.add("Unsqueeze", inputs[0], [inputs[1].value.item()])
    require(node.kind in _TAKING_A_SHAPE and len(inputs) == 2)
    x, shape = inputs[::-1] if node.kind == "FILL" else inputs
    return out.add(_TAKING_A_SHAPE[node.kind], x, out.cast(shape, shape.dtype, INT64))


@writes(DeferredOperator)
def deferred_operator(out: Writer, node: DeferredOperator, *inputs: Wire) -> Sequence[Wire]:
    """As the file had it."""
    wires: dict[str, Wire] = dict(zip(node.input_names, inputs, strict=True))
    graph = _at_our_opset(node, wires, out)
    for tensor in graph.initializer:
        if tensor.name not in wires:
            wires[tensor.name] = out.add("Constant", value=tensor)
    for operator in graph.node:
        kind = f"{domain_of(operator)}.{operator.op_type}".removeprefix(".")
        operands = [wires.get(name) for name in operator.input]
        results = out.add_all(kind, len(operator.output), *operands, **_attributes(operator, wires))
        wires |= {name: wire for name, wire in zip(operator.output, results, strict=True) if name}
    return [wires[name] for name in node.output_names]


def _attributes(operator: NodeProto, wires: Mapping[str, Wire]) -> dict[str, Any]:
    return {a.name: Branch(a.g, dict(wires)) if a.type == a.GRAPH else a for a in operator.attribute}


def _at_our_opset(node: DeferredOperator, wires: Mapping[str, Wire], out: Writer) -> GraphProto:
    graph, opsets = GraphProto(name="operator", node=[node.operator]), dict(node.opsets)
    if opsets[""] == OPSET or domain_of(node.operator):
        return graph
    for name, wire in wires.items():
        graph.input.append(helper.make_value_info(name, type_of(wire.info)))
        if wire.value is not None and wire.value.size <= _LARGEST_PARAMETER:
            graph.initializer.append(onnx.numpy_helper.from_array(wire.value, name))
    graph.output.extend(map(helper.make_value_info, node.output_names, map(type_of, out.results)))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()])
    try:
        converted = onnx.version_converter.convert_version(model, OPSET).graph
    except (RuntimeError, ValueError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError):
        raise UnsupportedError(
            f"{node}, of opset {opsets['']}, has no form in opset {OPSET} for every size: load it with `shapes=`"
        ) from None
    return converted
