"""Walks a TFLite graph and converts each operator that the wanted outputs need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from graphdsl.codes import dequantized, sum_scales
from graphdsl.importing.builder import require
from graphdsl.importing.conversions import fold_conversions
from graphdsl.importing.deferring import Deferrer
from graphdsl.importing.ends import declared_input, finish
from graphdsl.importing.order import needed
from graphdsl.importing.tflite_operator import TFLiteOperator
from graphdsl.nodes import (
    FLOAT32,
    Constant,
    Elementwise,
    Graph,
    GraphError,
    Operand,
    Tensor,
    TensorInfo,
    UnsupportedError,
)
from graphdsl.nodes.movement import filled
from graphdsl.nodes.outline import FreeSize, Outline, described
from graphdsl.stream import Stream

from .layout import as_images
from .model_file import ModelFile, Operator, Subgraph, reading
from .table import CONVERTERS, Build
from .tensors import StoredTensor

_COMPOSITE = "STABLEHLO_COMPOSITE"
_DEEPEST_COMPOSITE = 4

# The positions of the data, the weights and the bias.
_PRODUCTS = dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), (0, 1, 2)) | {
    "TRANSPOSE_CONV": (2, 1, 3)
}
_ON_CODES = ("BITCAST", "CAST")
_ON_COMPLEX = ("COMPLEX_ABS", "EXPAND_DIMS", "IMAG", "REAL", "RESHAPE", "SQUEEZE")
_WITH_STATE = ("UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_RNN")


def load_tflite(path: Path, shapes: Mapping[str, Sequence[int]], outputs: Sequence[str] | None) -> Stream:
    stream, file = Stream(path.stem), ModelFile(path)
    main = file.subgraph(0)
    if strangers := [name for name in shapes if name not in main.inputs]:
        raise GraphError(f"shapes names {strangers}, but the inputs are {main.inputs}")
    if not (wanted := list(dict.fromkeys(outputs or main.outputs))):
        raise GraphError("the model has no outputs")
    importer = _Importer(file, main, stream.graph, Deferrer(stream.graph))
    importer.add_inputs(shapes, wanted)
    try:
        results = importer.convert(wanted)
    except UnsupportedError as error:
        raise UnsupportedError(f"unsupported operators: {error}") from None
    finish(stream, dict(zip(wanted, results, strict=True)))
    fold_conversions(stream.graph)
    return stream.move_to(*stream.graph.output_tensors.values())


class _Importer:
    """Holds each tensor as the file has it, and hands rows the real values of a quantised one."""

    def __init__(self, file: ModelFile, subgraph: Subgraph, graph: Graph, deferrer: Deferrer, depth: int = 0) -> None:
        self._file, self._subgraph, self._graph, self._deferrer, self._depth = file, subgraph, graph, deferrer, depth
        self._stored = subgraph.tensors
        self._sources = {name for name, t in self._stored.items() if t.has_data or t.is_variable or 0 in t.shape}
        self._sources -= {name for operator in subgraph.operators for name in operator.outputs}
        self._sources -= set(subgraph.inputs)
        self.tensors: dict[str, Tensor] = {}

    def add_inputs(self, shapes: Mapping[str, Sequence[int]], wanted: Sequence[str]) -> None:
        operators = self._needed_for(wanted)
        read = {*wanted, *(name for operator in operators for name in operator.inputs)}
        convolves = any("CONV" in operator.kind for operator in operators)
        for name in (name for name in dict.fromkeys(self._subgraph.inputs) if name in read):
            stored = self._stored[name]
            try:
                require(stored.type not in ("complex64", "bfloat16", "int4"), f"tensors of type {stored.type}")
                with reading():
                    dtype, quantization = stored.dtype, stored.quantization
            except UnsupportedError as error:
                missing = ", ".join(sorted(_missing(operators)))
                others = f"; unsupported operators: {missing}" if missing else ""
                raise UnsupportedError(f"input {name!r}: {error} are not supported{others}") from None
            node = declared_input(name, stored.declared_shape, dtype, shapes.get(name), quantization)
            x = self._graph.add(node)
            self.tensors[name] = as_images(self._graph, x) if convolves and x.info.rank == 4 else x

    def convert(self, wanted: Sequence[str]) -> list[Tensor]:
        """The tensors called `wanted`. It carries on past an unsupported operator, so as to list them all."""
        operators = self._needed_for(wanted)
        unsupported = _missing(operators)
        for operator in operators:
            ready = all(name in self.tensors or name in self._sources for name in operator.inputs if name)
            if ready and operator.kind not in unsupported:
                try:
                    results = self._inline(operator) if operator.kind == _COMPOSITE else self._apply(operator)
                    self.tensors.update(zip(operator.outputs, results, strict=True))
                except UnsupportedError as error:
                    named = operator.kind == _COMPOSITE or str(error).startswith(f"{operator.kind} (")
                    unsupported.add(str(error) if named else f"{operator.kind} ({error})")
        if unsupported:
            raise UnsupportedError(", ".join(sorted(unsupported)))
        require(all(self._stored[name].type != "complex64" for name in wanted), "complex outputs")
        return [self._tensor(name) for name in wanted]

    def _needed_for(self, wanted: Sequence[str]) -> list[Operator]:
        operators, available = self._subgraph.operators, {*self._sources, *self._subgraph.inputs}
        order = needed([([name for name in o.inputs if name], o.outputs) for o in operators], available, wanted)
        return [operators[index] for index in order]

    def _tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            stored = self._stored[name]
            with reading():
                if stored.has_data or 0 in stored.shape:
                    self.tensors[name] = self._graph.add(Constant(stored.value(), stored.quantization, name=name))
                else:
                    self.tensors[name] = filled(self._graph, TensorInfo(stored.shape, stored.dtype), 0, name)
        return self.tensors[name]

    def _apply(self, operator: Operator) -> Sequence[Tensor]:
        if not all(operator.outputs):
            raise GraphError(f"a {operator.kind} leaves out one of its outputs")
        outputs = [self._stored[name] for name in operator.outputs]
        build = Build(self._graph, operator.kind, operator.outputs[0], 0, len(outputs))
        operands = self._operands(build, operator)
        inputs = [tensor for tensor in operands if tensor]
        with reading():
            on_reals = [operator.kind not in _ON_CODES and bool(stored.quantization) for stored in outputs]
            types = ["float32" if real else stored.type for stored, real in zip(outputs, on_reals, strict=True)]
            outlines = list(map(_outline, outputs, on_reals))
        options, given = list(operator.options.items()), list(map(bool, operands))
        node = TFLiteOperator(operator.kind, options, given, types, outlines=outlines, name=build.name)
        if self._deferrer.concerns(inputs):
            results = self._deferrer.add(node, inputs, reads_only_sizes=operator.kind == "SHAPE")
        else:
            results = node.resolve(self._graph, *inputs)
        return [self._as_declared(build, result, stored) for result, stored in zip(results, outputs, strict=True)]

    def _operands(self, build: Build, operator: Operator) -> list[Tensor | None]:
        stored = [self._stored[name] for name in operator.inputs if name]
        require(operator.kind in _ON_COMPLEX or all(t.type != "complex64" for t in stored), "complex data")
        require(operator.kind in _WITH_STATE or not any(t.is_variable for t in stored), "state between runs")
        codes = [self._tensor(name) if name else None for name in operator.inputs]
        if operator.kind in _ON_CODES:
            return [x and build.relabel(x, None) for x in codes]
        reals = [self._real(build, x) if x and x.info.quantization else x for x in codes]
        if (positions := _PRODUCTS.get(operator.kind)) and max(positions) < len(codes):
            x, weights, bias = (codes[position] for position in positions)
            if x and weights and bias and bias.dtype.kind != "f":
                scales = build.constant(sum_scales(x.info, weights.info))
                reals[positions[2]] = build.add(Elementwise(Operand(0) * Operand(1), dtype=FLOAT32), bias, scales)
        return reals

    def _real(self, build: Build, codes: Tensor) -> Tensor:
        """A constant too gets a node, behind which its codes are found."""
        if codes.value is not None:
            return dequantized(self._graph, codes, codes.node.name)
        return build.add(Elementwise(Operand(0), dtype=FLOAT32), codes)

    def _as_declared(self, build: Build, result: Tensor, stored: StoredTensor) -> Tensor:
        with reading():
            dtype, quantization = stored.dtype, stored.quantization
        if quantization and build.operator not in _ON_CODES:
            return build.add(Elementwise(Operand(0), dtype=dtype, quantization=quantization), build.folded(result))
        if result.dtype != dtype:
            raise GraphError(f"{build.operator} {stored.name!r} gives {result.dtype}, but is declared as {stored.type}")
        return build.relabel(result, quantization)

    def _inline(self, operator: Operator) -> Sequence[Tensor]:
        """A composite operator is defined by another graph of the file."""
        require(self._depth < _DEEPEST_COMPOSITE, f"{_COMPOSITE} (nested more than {_DEEPEST_COMPOSITE} deep)")
        body = self._file.subgraph(operator.options.get("decomposition_subgraph_index", 0))
        inputs = [name for name in operator.inputs if name]
        if len(body.inputs) != len(inputs) or len(body.outputs) != len(operator.outputs):
            raise GraphError(f"the inputs and outputs of {_COMPOSITE} {operator.outputs} are not those of its graph")
        inner = _Importer(self._file, body, self._graph, self._deferrer, self._depth + 1)
        inner.tensors.update(zip(body.inputs, map(self._tensor, inputs), strict=True))
        return inner.convert(body.outputs)


def _missing(operators: Sequence[Operator]) -> set[str]:
    return {operator.kind for operator in operators} - CONVERTERS.keys() - {_COMPOSITE}


def _outline(stored: StoredTensor, as_reals: bool) -> TensorInfo:
    """Without a signature, a shape may be that of one example. Only a list of sizes is taken at its word."""
    dtype = FLOAT32 if as_reals else stored.dtype
    if stored.signature or (dtype.kind == "i" and len(stored.shape) < 2):
        shape = stored.declared_shape
    elif stored.has_rank:
        shape = [FreeSize() for _ in stored.shape]
    else:
        return Outline(None, dtype)
    return described([*shape, 2] if stored.type == "complex64" else shape, dtype)
