"""Computes ahead of time what depends on no input."""

import numpy as np

from graphdsl.nodes import (
    Array,
    Constant,
    Convolution,
    FullyConnected,
    Graph,
    Node,
    Tensor,
    TensorInfo,
    derive,
    evaluate_node,
)

from .computation import Computation
from .rewrite import Match, require, rule

_ALWAYS_SMALL = 4096


@rule(Node, quantized=True)
def fold_constants(graph: Graph, match: Match[Node]) -> list[Tensor] | None:
    """A node that reads only constants becomes a constant, unless that would store much more than they do."""
    if any(tensor.value is None for tensor in match.inputs):
        return None
    require(hasattr(match.node, "reference"), "the node has no reference to compute it with")
    outputs, infos = graph.outputs(match.node), tuple(tensor.info for tensor in match.inputs)
    size, budget = sum(t.info.size for t in outputs), sum(t.info.size for t in set(match.inputs)) + _ALWAYS_SMALL
    require(size <= budget or _is_weight(graph, match.output), f"the result would store {size} elements")
    computation = Computation.of(match.node)
    folded = []
    for output in outputs:
        constant = derive(_evaluate, computation, output.port, infos, *match.inputs)
        if output.info.quantization:
            constant = Constant(constant.value, output.info.quantization, name=constant.name)
        folded.append(graph.add(constant))
    return folded


def _is_weight(graph: Graph, tensor: Tensor) -> bool:
    """Backends pack weights in full, and need them constant to do so."""
    return any(index and isinstance(reader, Convolution | FullyConnected) for reader, index in graph.readers(tensor))


def _evaluate(computation: Computation, port: int, infos: tuple[TensorInfo, ...], *values: Array) -> Array:
    return np.asarray(evaluate_node(computation.node, infos, values)[port], order="C")
