"""What the quantiser and the folding of conversions need to know about operators."""

from __future__ import annotations

from graphdsl.nodes import Apply, Array, Convolution, Elementwise, Node, Pad, Pool, Program, Reduce, Resize
from graphdsl.nodes.movement import Movement


def selects(node: Node) -> bool:
    """Whether each output element is an input element or zero, so that codes can pass through as they are."""
    match node:
        case Pool(kind=kind) | Reduce(kind=kind):
            return kind in ("max", "min")
        case Pad():
            return node.mode != "constant" or node.value == 0
        case Resize():
            return node.mode == "nearest" and node.value == 0
    return isinstance(node, Movement)


def by_group(node: Node, weights: Array) -> Array:
    """The weights of a convolution or fully connected node, with the axes group, filter, input channel and tap."""
    groups = node.groups if isinstance(node, Convolution) else 1
    return weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)


def program_on_codes(node: Elementwise) -> Program | None:
    """The node's program in a form that gives the same codes on every target, if it has one."""
    if node.program.arity == 1:
        return node.program  # reproducible, or else a table
    plain: dict[Program, Program] = {}
    for term in node.program.terms:
        match term:
            case Apply("multiply_add", (x, scale, shift)):
                plain[term] = plain[x] * plain[scale] + plain[shift]
            case Apply(operation, arguments):
                plain[term] = Apply(operation, tuple(plain[argument] for argument in arguments))
            case _:
                plain[term] = term
    return plain[node.program] if plain[node.program].is_reproducible else None
