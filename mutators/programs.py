"""Puts each elementwise node into the form that later rules and the backends look for."""

from graphdsl.nodes import FLOAT32, Elementwise, Graph, Tensor

from .formula import Formula
from .rewrite import Match, require, rule


@rule(Elementwise, quantized=True)
def simplify_programs(graph: Graph, match: Match[Elementwise]) -> Tensor | None:
    """Scalar constants become literals, and the program takes its plainest form."""
    if any(tensor.dtype != FLOAT32 for tensor in (*match.inputs, match.output)):
        return None
    written = Formula.of(match)
    plain = written.simplified()
    if plain == written or not plain.operands:
        return None
    require(plain.shape == match.output.shape, "an operand that would go gives the result its shape")
    return graph.add(Elementwise(plain.program, name=match.node.name), *plain.operands)
