"""Merges consecutive reshapes."""

from graphdsl.nodes import Graph, Reshape, Tensor
from graphdsl.nodes.movement import reshape

from .rewrite import Match, joined_name, rule


@rule(Reshape, Reshape, other_readers=True, quantized=True)
def merge_reshapes(graph: Graph, first: Match[Reshape], second: Match[Reshape]) -> Tensor:
    return reshape(graph, first.inputs[0], second.output.shape, joined_name(first, second))
