"""Decides which nodes of a float graph will work on codes, and which tensors share a quantisation."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from networkx.utils import UnionFind

from graphdsl.mutators.clamps import clamp_bounds
from graphdsl.nodes import (
    FLOAT32,
    Convolution,
    Elementwise,
    FullyConnected,
    Graph,
    MatMul,
    Node,
    Pool,
    Reduce,
    Resize,
    Softmax,
    Tensor,
)
from graphdsl.operator_traits import program_on_codes, selects

from .delicate import delicate_nodes


@dataclass(frozen=True, eq=False)
class Step:
    """A node to quantise, perhaps with the clamp after it, whose result is then the step's."""

    node: Node
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    clamp: Node | None = None

    @property
    def name(self) -> str:
        return "+".join(dict.fromkeys(node.name for node in (self.node, self.clamp) if node))

    @property
    def keeps_quantization(self) -> bool:
        return selects(self.node) or isinstance(self.node, Resize)

    @property
    def has_weights(self) -> bool:
        return isinstance(self.node, Convolution | FullyConnected)

    @property
    def activations(self) -> tuple[Tensor, ...]:
        """The inputs that the node reads as uint8 codes."""
        if isinstance(self.node, Elementwise):
            return tuple(tensor for tensor in self.inputs if tensor.value is None)
        return self.inputs[:1] if self.has_weights else self.inputs


@dataclass(frozen=True, eq=False)
class Group:
    """Tensors that are rounded to one quantisation, as are the operands of a concatenation."""

    tensors: tuple[Tensor, ...]
    may_clip: bool
    """Not so for results and the scores of a softmax, where the extremes are what matters."""


def is_called(node: Node, name: str) -> bool:
    """Whether the layer `name` is, or has been merged into, this node."""
    return f"+{name}+" in f"+{node.name}+"


class Plan:
    def __init__(self, graph: Graph, keep_float: Collection[str] = ()) -> None:
        self._graph, self._keep_float = graph, keep_float
        self._delicate = delicate_nodes(graph)
        self.steps: list[Step] = []
        coded: set[Tensor] = set()
        for node in graph.in_order():
            if self._can_quantize(node) and coded.isdisjoint(graph.outputs(node)):
                step = Step(node, graph.inputs(node), graph.outputs(node))
                if not step.keeps_quantization:
                    step = self._with_clamp(step)
                elif coded.isdisjoint(step.inputs):
                    continue  # between float nodes, it would only add rounding
                self.steps.append(step)
                coded.update(step.outputs)
        self.groups = self._grouped(coded)

    def _can_quantize(self, node: Node) -> bool:
        inputs = self._graph.inputs(node)
        if node in self._delicate or any(tensor.dtype != FLOAT32 for tensor in (*inputs, *self._graph.outputs(node))):
            return False
        if any(is_called(node, name) for name in self._keep_float) or all(t.value is not None for t in inputs):
            return False
        match node:
            case Convolution() | FullyConnected():
                return all(tensor.value is not None and tensor.info.size for tensor in inputs[1:])
            case Elementwise():
                return program_on_codes(node) is not None
            case Pool():
                return node.kind != "l2"
            case Reduce():
                return node.kind != "prod"
        return selects(node) or isinstance(node, MatMul | Resize | Softmax)

    def _with_clamp(self, step: Step) -> Step:
        reader, *others = self._graph.successors(step.node)
        if others or not clamp_bounds(reader) or not self._can_quantize(reader):
            return step
        return Step(step.node, step.inputs, self._graph.outputs(reader), reader)

    def _grouped(self, coded: set[Tensor]) -> list[Group]:
        linked: UnionFind[Tensor] = UnionFind()
        rounded: dict[Tensor, None] = {}
        unclipped = list(self._graph.output_tensors.values())
        for step in self.steps:
            rounded |= dict.fromkeys(tensor for tensor in step.activations if tensor not in coded)
            if step.keeps_quantization:
                linked.union(*step.inputs, *step.outputs)
            else:
                rounded |= dict.fromkeys(step.outputs)
            if isinstance(step.node, Softmax):
                unclipped += step.inputs
        members: dict[Tensor, list[Tensor]] = {}
        for tensor in rounded:
            members.setdefault(linked[tensor], []).append(tensor)
        whole = {linked[tensor] for tensor in unclipped}
        return [Group(tuple(tensors), root not in whole) for root, tensors in members.items()]
