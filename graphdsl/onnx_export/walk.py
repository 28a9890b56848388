"""Turns each node of a graph into operators: by its row, or its expansion, or else in the `graphdsl` domain."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from graphdsl import onnx_domain
from graphdsl.nodes import Constant, Graph, GraphError, Input, Node, Output, Tensor, TensorInfo, UnsupportedError
from graphdsl.nodes.fixed_size import FixedSize
from graphdsl.nodes.graph import infer
from graphdsl.nodes.node import Deferred
from graphdsl.nodes.outline import FreeSize, FreeSizeError

from .quantized import as_floats, dequantized_inputs, float_form, gives_sums, quantize
from .table import ROWS, NoStandardForm, Operator, Wire, Writer, require


@dataclass
class Fragment:
    """Operators, and the `graphdsl` operators that say exactly what groups of them stand for."""

    operators: list[Operator] = field(default_factory=list)
    notes: list[Operator] = field(default_factory=list)
    outputs: Sequence[Wire] = ()

    def extend(self, other: Fragment) -> Sequence[Wire]:
        self.operators += other.operators
        self.notes += other.notes
        return other.outputs

    def give_own_outputs(self, name: str) -> None:
        """An output that is an input, a constant or another output gets an Identity, which can take a name."""
        own, outputs = {wire for operator in self.operators for wire in operator.outputs}, []
        for wire in self.outputs:
            outputs.append(wire if wire in own else Writer(name, operators=self.operators).add("Identity", wire))
            own.discard(wire)
        self.outputs = outputs


class Walk:
    def __init__(self) -> None:
        self.constants: dict[Node, Wire] = {}
        self._names: set[str] = set()

    def graph(self, graph: Graph, inputs: Mapping[str, Wire], results: Iterable[Tensor]) -> Fragment:
        whole, wires = Fragment(), {tensor: inputs[name] for name, tensor in graph.input_tensors.items()}
        for node in graph.in_order():
            tensors = graph.outputs(node)
            if isinstance(node, Constant):
                wires[tensors[0]] = self.constants.setdefault(
                    node, Wire(node.name or "constant", tensors[0].info, value=node.value)
                )
            elif isinstance(node, FixedSize) and (wire := wires[graph.inputs(node)[0]]).fixed:
                wires[tensors[0]] = wire
            elif not isinstance(node, Input | Output):
                operands = [wires[tensor] for tensor in graph.inputs(node)]
                part = self._node(node, operands, [tensor.info for tensor in tensors])
                wires.update(zip(tensors, whole.extend(part), strict=True))
        whole.outputs = [wires[tensor] for tensor in results]
        return whole

    def _node(self, node: Node, inputs: Sequence[Wire], results: Sequence[TensorInfo]) -> Fragment:
        name = node.name or type(node).__name__
        out = Writer(name, results, says_all=name not in self._names)
        part = self._first_form(out, node, inputs)
        part.give_own_outputs(name)
        fixed = all(wire.fixed for wire in inputs)
        for port, (wire, info) in enumerate(zip(part.outputs, results, strict=True)):
            wire.name, wire.info, wire.fixed = f"{name}:{port}" if port else name, info, fixed
        part.operators[-1].name = name
        self._names.add(name)
        is_one_operator = sum(operator.kind != "Constant" for operator in part.operators) == 1
        if onnx_domain.has(node) and not isinstance(node, Deferred) and not (is_one_operator and out.says_all):
            part.notes = [Operator(onnx_domain.kind(node), name, inputs, part.outputs, onnx_domain.attributes(node))]
        return part

    def _first_form(self, out: Writer, node: Node, inputs: Sequence[Wire]) -> Fragment:
        forms: list[Callable[[Writer, Node, Sequence[Wire]], Fragment]] = [_by_row, self._by_expansion, _in_domain]
        if any(info.quantization for info in (*(wire.info for wire in inputs), *out.results)):
            on_codes = node.moves_data or gives_sums(node) or isinstance(node, Deferred)
            forms[:1] = [_by_row, self._by_conversions] if on_codes else [self._by_conversions]
        for form in forms:
            out.operators = []
            with suppress(NoStandardForm, FreeSizeError):
                return form(out, node, inputs)
        if type(node).expand is not Node.expand and not all(wire.fixed for wire in inputs):
            raise UnsupportedError(f"{node} is behind a dynamic axis, and its `expand` may hold for only one size")
        raise UnsupportedError(f"{node} is no ONNX operator, and has no `expand` that makes it of other nodes")

    def _by_conversions(self, out: Writer, node: Node, inputs: Sequence[Wire]) -> Fragment:
        """Dequantise, compute on floats, quantise. That rounds a little differently, so it needs its note."""
        require(onnx_domain.has(node) and not gives_sums(node))
        reals = dequantized_inputs(out, node, inputs)
        infos = [as_floats(info) if info.quantization else info for info in out.results]
        between = self._first_form(Writer(out.name, infos), float_form(node, infos), reals)
        out.operators += between.operators
        outputs = [quantize(out, y, info) for y, info in zip(between.outputs, out.results, strict=True)]
        out.says_all = False
        return Fragment(out.operators, outputs=outputs)

    def _by_expansion(self, out: Writer, node: Node, inputs: Sequence[Wire]) -> Fragment:
        require(isinstance(node, Deferred) or all(wire.fixed for wire in inputs))
        graph = Graph(specialised=not isinstance(node, Deferred))
        constants = {wire: constant for constant, wire in self.constants.items() if wire in inputs}
        given = {str(index): wire for index, wire in enumerate(inputs) if wire not in constants}
        tensors = [graph.add(constants.get(wire) or _input(wire, str(i))) for i, wire in enumerate(inputs)]
        wanted = _expansion(graph, _concrete(node, inputs), tensors)
        for port, tensor in enumerate(wanted):
            graph.add_all(Output(name=str(port)), tensor)
        graph.prune()
        # Unless other runtimes can run the parts, the whole is the better thing to store.
        try:
            part = self.graph(graph, given, wanted)
        except UnsupportedError:
            require(not onnx_domain.has(node))
            raise
        require(not onnx_domain.has(node) or all("." not in operator.kind for operator in part.operators))
        out.says_all = False
        return part


def _by_row(out: Writer, node: Node, inputs: Sequence[Wire]) -> Fragment:
    require(type(node) in ROWS)
    results = ROWS[type(node)](out, _concrete(node, inputs), *inputs)
    return Fragment(out.operators, outputs=[results] if isinstance(results, Wire) else results)


def _in_domain(out: Writer, node: Node, inputs: Sequence[Wire]) -> Fragment:
    require(onnx_domain.has(node))
    results = out.add_all(onnx_domain.kind(node), len(out.results), *inputs, **onnx_domain.attributes(node))
    return Fragment(out.operators, outputs=results)


def _concrete(node: Node, inputs: Sequence[Wire]) -> Node:
    if all(wire.fixed for wire in inputs):
        return infer(node, [wire.info for wire in inputs])[0]
    return node


def _expansion(graph: Graph, node: Node, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    if isinstance(node, Deferred):
        with suppress(GraphError):  # it needs a size, or a value that is computed from one
            return node.resolve(graph, *inputs)
    definition = node.define_quantized(graph, *inputs) if inputs and inputs[0].info.quantization else None
    if not (results := definition or node.expand(graph, *inputs)):
        raise NoStandardForm
    return [results] if isinstance(results, Tensor) else results


def _input(wire: Wire, name: str) -> Input:
    """Behind a dynamic axis every size is left free, so that nothing can be built on one that only seems fixed."""
    info, sizes = wire.info, wire.info.sizes
    shape = info.shape if wire.fixed else None if sizes is None else [FreeSize() for _ in sizes]
    return Input(shape, info.dtype, quantization=info.quantization, name=name)
