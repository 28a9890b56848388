"""Merges transposes, and cancels those that undo each other."""

from dataclasses import replace

from graphdsl.nodes import Elementwise, Graph, Permute, Tensor

from .rewrite import Match, joined_name, require, rule


@rule(Permute, Permute, other_readers=True, quantized=True)
def merge_permutes(graph: Graph, first: Match[Permute], second: Match[Permute]) -> Tensor:
    return _permute(graph, first.inputs[0], first, second)


@rule(Permute, Elementwise, Permute)
def merge_permutes_around_elementwise(
    graph: Graph, first: Match[Permute], between: Match[Elementwise], second: Match[Permute]
) -> Tensor:
    """A function of one tensor is the same in any layout, so it can go first."""
    require(len(between.inputs) == 1, "the node between them has other operands")
    return _permute(graph, graph.add(replace(between.node), first.inputs[0]), first, second)


def _permute(graph: Graph, x: Tensor, first: Match[Permute], second: Match[Permute]) -> Tensor:
    axes = [first.node.axes[axis] for axis in second.node.axes]
    return x if axes == sorted(axes) else graph.add(Permute(axes, name=joined_name(first, second)), x)
