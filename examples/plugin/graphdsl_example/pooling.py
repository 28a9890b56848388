"""A mutator that gives a ReLU less to do."""

from dataclasses import replace

from graphdsl.mutators import Match, require, require_float32, rule
from graphdsl.nodes import Elementwise, Graph, Pool, Tensor, activation


@rule(Elementwise, Pool)
def pool_before_relu(graph: Graph, relu: Match[Elementwise], pool: Match[Pool]) -> Tensor | None:
    """A ReLU keeps the order of values, so it can follow a max pool and work on the smaller image."""
    if relu.node.program != activation("relu"):
        return None
    require_float32(*relu.inputs, relu.output)
    require(pool.node.kind == "max", "only a maximum commutes with ReLU")
    require(pool.node.dilation == (1, 1), "a dilated window may hold nothing but padding")
    pooled = graph.add(replace(pool.node), *relu.inputs)
    return graph.add(replace(relu.node), pooled)
