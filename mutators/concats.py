"""Builds a concatenation on a shorter one that it begins with."""

from dataclasses import dataclass, field, replace

from graphdsl.nodes import Concat, Graph, Tensor

from .report import record


@dataclass
class _Prefix:
    """A place in the tree of input lists, with the concatenation of the inputs that lead to it."""

    concat: Concat | None = None
    longer: "dict[Tensor, _Prefix]" = field(default_factory=dict)


def share_concat_prefixes(graph: Graph) -> bool:
    """Beside Concat(a, b), Concat(a, b, c) becomes Concat(Concat(a, b), c).

    A tensor can lie in only one place, so the planner would have to copy `a` and `b` into the second.
    """
    inputs = {node: graph.inputs(node) for node in graph if isinstance(node, Concat)}
    trees: dict[int, _Prefix] = {}
    results = {node: graph.outputs(node)[0] for node in inputs}
    changed = False
    for node in sorted(inputs, key=lambda node: len(inputs[node])):
        place, start = trees.setdefault(node.axis, _Prefix()), None
        for tensor in inputs[node]:
            start = place.concat or start
            place = place.longer.get(tensor) or place.longer.setdefault(tensor, _Prefix())
        if len(inputs[node]) > 1:
            place.concat = place.concat or node
        if start:
            record(graph, "share_concat_prefixes", start, node)
            nested = graph.add(replace(node), results[start], *graph.inputs(node)[len(inputs[start]) :])
            graph.replace(results[node], nested)
            graph.remove_node(node)
            results[node], changed = nested, True
    return changed
