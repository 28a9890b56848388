"""Makes one wide product of the fully connected nodes that read the same tensor, as attention's projections do."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from graphdsl.nodes import Array, FullyConnected, Graph, Node, Output, Split, derive

from .report import record


def merge_sibling_products(graph: Graph) -> bool:
    """For backends on which a launch is dear, and whose kernels read a slice as readily as a whole tensor."""
    families: dict[object, list[Node]] = defaultdict(list)
    for node in graph.in_order():
        if _can_merge(graph, node):
            x, *parameters = graph.inputs(node)
            families[x, *(parameter.dtype for parameter in parameters)].append(node)
    merged = [siblings for siblings in families.values() if len(siblings) > 1]
    for siblings in merged:
        _merge(graph, siblings)
    return bool(merged)


def _can_merge(graph: Graph, node: Node) -> bool:
    if not isinstance(node, FullyConnected):
        return False
    inputs, (y,) = graph.inputs(node), graph.outputs(node)
    return (
        all(parameter.value is not None for parameter in inputs[1:])
        and all(tensor.dtype.kind == "f" and tensor.info.size for tensor in (*inputs, y))
        and y.shape[-1] % 8 == 0  # or the slices after it would not be aligned for vectors
        and not any(isinstance(reader, Output) for reader in graph.successors(node))  # which would need a copy
    )


def _merge(graph: Graph, siblings: Sequence[Node]) -> None:
    (x, *_), *parameters = zip(*map(graph.inputs, siblings), strict=True)
    outputs, name = [graph.outputs(node)[0] for node in siblings], "+".join(node.name for node in siblings)
    product = graph.add(FullyConnected(name=name), x, *(graph.add(derive(_stacked, *each)) for each in parameters))
    parts = graph.add_all(Split([y.shape[-1] for y in outputs], -1, name=name), product)
    record(graph, merge_sibling_products.__name__, *siblings)
    for old, new in zip(outputs, parts, strict=True):
        graph.replace(old, new)
    graph.prune(siblings)


def _stacked(*arrays: Array) -> Array:
    return np.concatenate(arrays)
