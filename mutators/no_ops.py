"""Removes nodes that hand their input on unchanged."""

from graphdsl.nodes import (
    Broadcast,
    Concat,
    Copy,
    Elementwise,
    Graph,
    Node,
    Operand,
    Pad,
    Permute,
    Reshape,
    Slice,
    Split,
    Tensor,
)

from .rewrite import Match, rule


@rule(Broadcast | Concat | Copy | Elementwise | Pad | Permute | Reshape | Slice | Split, quantized=True)
def remove_no_ops(graph: Graph, match: Match[Node]) -> Tensor | None:
    x = match.inputs[0]
    if len(match.inputs) != 1 or len(graph.outputs(match.node)) != 1 or x.info != match.output.info:
        return None
    return x if _keeps_values(match.node) else None


def _keeps_values(node: Node) -> bool:
    """Whether a node whose output is described as its input is also leaves each element as and where it was."""
    match node:
        case Permute(axes=axes):
            return list(axes) == sorted(axes)
        case Slice(steps=steps):
            return all(step == 1 for step in steps or ())
        case Elementwise(program=program):
            return program == Operand(0)
    return True
