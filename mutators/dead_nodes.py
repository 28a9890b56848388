"""Removes work that reaches no output."""

from graphdsl.nodes import Graph


def remove_dead_nodes(graph: Graph) -> bool:
    return graph.prune()
