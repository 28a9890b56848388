"""Makes a stream of an ONNX model: its inputs, the operators that its outputs need, and those outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from graphdsl.importing.builder import UnknownValueError
from graphdsl.importing.conversions import fold_conversions
from graphdsl.importing.deferring import Deferrer
from graphdsl.importing.ends import declared_input, finish
from graphdsl.nodes import Constant, GraphError, Input, QuantizationInfo, Tensor, UnsupportedError
from graphdsl.nodes.outline import Outline
from graphdsl.nodes.specialisation import has_free_sizes
from graphdsl.onnx_domain import read_notes
from graphdsl.stream import Stream

from .model_file import dtype_of, opsets_of, read_model, read_tensor
from .outlines import Outliner, as_declared, declared_shape
from .scope import Context, Scope, missing_operators, reads


class UnknownInputsError(UnsupportedError):
    """A refusal that the values of `inputs` might lift."""

    inputs: Sequence[str] = ()


def load_onnx(path: Path, shapes: Mapping[str, Sequence[int]], outputs: Sequence[str] | None) -> Stream:
    return import_model(read_model(path), path, shapes, outputs)


def import_model(
    model: onnx.ModelProto,
    path: Path | None = None,
    shapes: Mapping[str, Sequence[int]] = {},
    outputs: Sequence[str] | None = None,
    constants: Mapping[str, Constant] = {},
) -> Stream:
    """`constants` take the place of the inputs or initializers of the same names."""
    stream, declared = Stream(path.stem if path else model.graph.name), declared_inputs(model)
    if strangers := [name for name in shapes if name not in declared]:
        raise GraphError(f"shapes names {strangers}, but the inputs are {list(declared)}")
    context = Context(stream.graph, opsets_of(model), path)
    wanted = list(dict.fromkeys(outputs or [value.name for value in model.graph.output]))
    noted = read_notes(model)
    listed, quantizations = noted or (model.graph.node, {})
    operators = Scope(context, listed, dict.fromkeys(declared), model.graph.initializer).needed_for(wanted)
    read = {*wanted, *(name for node in operators for name in reads(node))}
    given: dict[str, Tensor | Constant] = dict(constants)
    for tensor in model.graph.initializer:
        if tensor.name in quantizations:
            given[tensor.name] = Constant(read_tensor(tensor, path), quantizations[tensor.name], name=tensor.name)
    try:
        for name in (name for name in declared if name in read):
            node = _input(declared[name], shapes.get(name), quantizations.get(name))
            given[name] = _fed(node, constants[name]) if name in constants else stream.graph.add(node)
    except GraphError as error:
        if missing := sorted(missing_operators(operators, context.opsets)):
            raise UnsupportedError(f"{error}; unsupported operators: {', '.join(missing)}") from None
        raise
    if has_free_sizes(stream.graph):
        context = replace(context, deferrer=Deferrer(stream.graph), outliner=Outliner(context.opsets))
    finish(stream, _convert(model, context, Scope(context, operators, given, model.graph.initializer), wanted))
    if not noted:  # or else each conversion that is left was one in the graph that was stored
        fold_conversions(stream.graph)
    return stream.move_to(*stream.graph.output_tensors.values())


def _convert(model: onnx.ModelProto, context: Context, scope: Scope, wanted: Sequence[str]) -> dict[str, Tensor]:
    try:
        results = dict(zip(wanted, scope.convert(wanted), strict=True))
    except UnsupportedError as error:
        refusal = UnknownInputsError(f"unsupported operators: {error}")
        if isinstance(error, UnknownValueError) and not missing_operators(scope.needed_for(wanted), context.opsets):
            refusal.inputs = _inputs_behind(context, error.tensors)
        raise refusal from None
    for value in model.graph.output:
        if (tensor := results.get(value.name)) and isinstance(tensor.info, Outline):
            described = context.graph.redescribe(tensor, as_declared(tensor.info, value.type))
            results = {name: described if other is tensor else other for name, other in results.items()}
    return results


def declared_inputs(model: onnx.ModelProto) -> dict[str, onnx.ValueInfoProto]:
    """The inputs that a caller has to feed. One that has an initializer is a constant."""
    defaults = {tensor.name for tensor in model.graph.initializer}
    return {value.name: value for value in model.graph.input if value.name not in defaults}


def _inputs_behind(context: Context, tensors: Sequence[Tensor]) -> list[str]:
    """Those whose values, and not just whose sizes, go into these tensors."""
    reached, pending = set(), list(tensors)
    while pending:
        tensor = pending.pop()
        if tensor not in reached and not (context.deferrer and context.deferrer.is_from_sizes(tensor)):
            reached.add(tensor)
            pending += context.graph.inputs(tensor.node)
    return [name for name, tensor in context.graph.input_tensors.items() if tensor in reached]


def _fed(node: Input, constant: Constant) -> Constant:
    declared, given = node.infer(), constant.infer()
    if not Outline(node.shape, declared.dtype).admits(given):
        raise GraphError(f"input {node.name!r} must be a {declared}, got a {given}")
    return constant


def _input(value: onnx.ValueInfoProto, shape: Sequence[int] | None, quantization: QuantizationInfo | None) -> Input:
    if not value.type.HasField("tensor_type"):
        raise UnsupportedError(f"input {value.name!r} must be a tensor, got a {value.type.WhichOneof('value')}")
    try:
        dtype = dtype_of(value.type.tensor_type.elem_type)
    except UnsupportedError as error:
        raise UnsupportedError(f"input {value.name!r}: {error} are not supported") from None
    return declared_input(value.name, declared_shape(value.type), dtype, shape, quantization)
