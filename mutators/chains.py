"""Merges consecutive elementwise nodes, so that they make one pass over memory."""

from graphdsl.nodes import Elementwise, Graph, Tensor

from .formula import Formula
from .rewrite import Match, joined_name, require, rule


@rule(Elementwise, Elementwise, any_input=True)
def fuse_elementwise_chains(graph: Graph, first: Match[Elementwise], second: Match[Elementwise]) -> Tensor:
    require(first.output.info.size == second.output.info.size, "a broadcast result would be computed many times over")
    chain = Formula.of(second).inline(first.output, Formula.of(first)).simplified()
    chain.require_bounded()
    require(chain.shape == second.output.shape, "an operand that would go gives the result its shape")
    return graph.add(Elementwise(chain.program, name=joined_name(first, second)), *chain.operands)
