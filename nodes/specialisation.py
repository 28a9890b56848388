"""Takes a graph as it was written to the sizes that it will run on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from .errors import GraphError
from .fixed_size import FixedSize
from .graph import Graph, infer
from .node import Constant, Deferred, Input, Node, Output, Tensor
from .outline import FreeSize, FreeSizeError, Outline, combined
from .tensor_info import Shape, TensorInfo


@dataclass(frozen=True, eq=False)
class ExactShape(Deferred):
    """Stands in front of a model that was loaded for one shape, and refuses any other."""

    def resolve(self, graph: Graph, x: Tensor) -> list[Tensor]:
        (wanted,) = self.outlines
        if not Outline(wanted.shape, None).admits(x.info):
            raise GraphError(f"the model {self.name!r} was loaded for the shape {wanted.shape}, got a {x.info}")
        return [x]


def has_free_sizes(graph: Graph) -> bool:
    """Whether some input has no shape until a run gives it one."""
    return any(isinstance(tensor.info, Outline) for tensor in graph.input_tensors.values())


def specialise(graph: Graph, shapes: Mapping[str, Shape] | None = None) -> Graph:
    """A copy of `graph` with these input shapes, in which every size and parameter is concrete."""
    return _specialise(graph, shapes or {})[0]


def _specialise(graph: Graph, shapes: Mapping[str, Shape]) -> tuple[Graph, dict[Tensor, Tensor]]:
    result = Graph(specialised=True)
    copies: dict[Tensor, Tensor] = {}
    for node in graph.in_order():
        inputs = [copies[tensor] for tensor in graph.inputs(node)]
        if isinstance(node, Deferred):
            outputs = node.resolve(result, *inputs)
        elif isinstance(node, FixedSize):
            infer(node, [tensor.info for tensor in inputs])
            outputs = inputs
        else:
            outputs = result.add_all(_sized(node, shapes), *inputs)
        copies.update(zip(graph.outputs(node), outputs, strict=True))
    inputs = list(graph.input_tensors.values())
    if has_free_sizes(graph) and not any(_is_example(tensor) for tensor in inputs):
        _check_outlines(graph, copies)
    if any(isinstance(node, Deferred) for node in graph):
        result.prune()  # what only served to work out a size
    return result, copies


def _sized(node: Node, shapes: Mapping[str, Shape]) -> Node:
    if not isinstance(node, Input):
        return node
    if node.name in shapes:
        shape = shapes[node.name]
        return replace(node, shape=shape, dynamic=range(len(shape)) if node.shape is None else node.dynamic)
    if isinstance(info := node.infer(), Outline):
        raise FreeSizeError(f"input {node.name!r} is a {info}, whose free sizes are not known until it is fed")
    return node


def _is_example(tensor: Tensor) -> bool:
    return isinstance(tensor.node, Input) and bool(tensor.node.dynamic) and not isinstance(tensor.info, Outline)


def _check_outlines(graph: Graph, copies: Mapping[Tensor, Tensor]) -> None:
    """Later nodes may have been built on a tensor's rank and type, and on its sizes if none was free."""
    for written, sized in copies.items():
        info = written.info
        if isinstance(info, Outline):
            holds = Outline(info.axes and [FreeSize()] * info.rank, info.kind).admits(sized.info)
        else:
            holds = info == sized.info
        if not holds and not all(isinstance(reader, Deferred | Output) for reader, _ in graph.readers(written)):
            raise GraphError(
                f"{written} was expected to give a {written.info}, but for these inputs gives a {sized.info}: "
                "load the model with `shapes=`"
            )


def copy_into(target: Graph, graph: Graph, inputs: Mapping[str, Tensor]) -> dict[Tensor, Tensor]:
    """Add the nodes of `graph`, as written, behind these tensors of `target`. Returns each tensor's copy."""
    copies = {tensor: inputs[name] for name, tensor in graph.input_tensors.items()}
    free = any(isinstance(tensor.info, Outline) for tensor in inputs.values())
    sized: Mapping[Tensor, Tensor] = {}
    if not free and any(isinstance(node, Deferred) for node in graph):
        _, sized = _specialise(graph, {name: tensor.shape for name, tensor in inputs.items()})
    for node in graph.in_order()[len(copies) :]:
        written, copy = graph.outputs(node), node if isinstance(node, Constant) else replace(node)
        if isinstance(node, Deferred):
            copy = replace(node, examples=None if free else tuple(sized[tensor].info for tensor in written))
        outputs = target.add_all(copy, *(copies[tensor] for tensor in graph.inputs(node)))
        if free and has_free_sizes(graph):
            outputs = describe(target, outputs, [tensor.info for tensor in written])
        copies.update(zip(written, outputs, strict=True))
    return copies


def describe(graph: Graph, tensors: tuple[Tensor, ...], infos: list[TensorInfo]) -> tuple[Tensor, ...]:
    """Fill gaps in the outlines of tensors that nothing reads yet, from another source."""
    return tuple(
        graph.redescribe(tensor, combined(tensor.info, info)) if isinstance(tensor.info, Outline) else tensor
        for tensor, info in zip(tensors, infos, strict=True)
    )


def stand_in(tensor: Tensor, info: TensorInfo) -> Node:
    """For trying a reader of `tensor` in a graph of its own: the same constant, or an input of this description."""
    if tensor.value is not None:
        return replace(tensor.node)
    return Input.like(info)


def with_examples(graph: Graph, shapes: Mapping[str, Shape]) -> Graph:
    """A copy that is described at these sizes, as by `InputLayer(dynamic=)`, and still runs at any other."""
    result = Graph()
    inputs = {name: result.add(replace(_sized(t.node, shapes))) for name, t in graph.input_tensors.items()}
    copy_into(result, graph, inputs)
    return result
