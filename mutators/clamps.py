"""Removes clamps that the range of the codes already applies."""

import numpy as np

from graphdsl.nodes import Apply, Elementwise, Graph, Literal, Node, Operand, Tensor

from .rewrite import Match, rule


def clamp_bounds(node: Node) -> tuple[float, float] | None:
    """The lower and upper bound, if the node does nothing but clamp one tensor."""
    match node:
        case Elementwise(program=Apply("clamp", (Operand(0), Literal(low), Literal(high)))):
            return low, high
    return None


@rule(Elementwise, quantized=True)
def remove_idle_clamps(graph: Graph, match: Match[Elementwise]) -> Tensor | None:
    x, bounds = match.inputs[0], clamp_bounds(match.node)
    quantization = x.info.quantization
    if not bounds or not quantization or quantization.axis is not None or x.info != match.output.info:
        return None
    with np.errstate(over="ignore"):
        codes = quantization.quantize(np.array(bounds), x.dtype)
    return x if codes.tolist() == [np.iinfo(x.dtype).min, np.iinfo(x.dtype).max] else None
