"""Assertions about what a network computes."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphdsl.mutators import DEFAULT_MUTATORS, Mutator, MutatorError, mutate, resolve_mutators
from graphdsl.mutators.comparison import difference
from graphdsl.network import Network
from graphdsl.nodes import Array, Constant, Graph, Input, Node, Output, evaluate, specialise
from graphdsl.stream import Stream

from .inputs import given_or_random
from .rewrites import operators


def assert_close(actual: ArrayLike, expected: ArrayLike, tolerance: float | None = None) -> None:
    """Shapes and types are equal, integers too, and floats agree to `tolerance` of the largest expected value.

    The default is 1e-4, or 1e-2 for float16. Expected values written as Python numbers take the type of `actual`.
    """
    __tracebackhide__ = True
    got, wanted = np.asarray(actual), np.asarray(expected)
    if not hasattr(expected, "dtype") and (got.dtype.kind == "f" or np.array_equal(wanted.astype(got.dtype), wanted)):
        wanted = wanted.astype(got.dtype)
    if how := difference(got, wanted, tolerance):
        raise AssertionError(how)


def assert_matches_reference(
    stream: Stream,
    target: str = "cpu",
    inputs: Any = None,
    *,
    mutators: Sequence[Mutator | str] | None = None,
    tolerance: float | None = None,
    **options: Any,
) -> Network:
    """Finalize `stream` for `target`, compare it with the reference on the graph as written, and return it.

    `inputs` are random by default, and `options` go to `finalize`. A failure names the first layer that differs,
    and the mutator if one is to blame.
    """
    __tracebackhide__ = True
    arrays = given_or_random(stream, inputs)
    chosen = DEFAULT_MUTATORS if mutators is None else resolve_mutators(mutators)
    network = stream.finalize(target, mutators=chosen, **options)
    graph = specialise(stream.finished_graph(), {name: array.shape for name, array in arrays.items()})
    if not (how := _mismatch(network, graph, arrays, tolerance)):
        return network

    def differs_by(count: int) -> bool:
        start = _cut_after(graph, layers[:count])
        return bool(_mismatch(Network(start, network.backend, chosen), start, arrays, tolerance))

    # Marking every tensor as an output would stop the fusions, so this bisects on where to cut the graph short.
    layers = operators(graph)
    index = bisect_left(range(1, len(layers)), True, key=differs_by)
    where = f", first at {layers[index]}" if layers else ""
    try:
        mutate(graph.copy(), chosen, arrays, tolerance)
    except MutatorError as error:
        how += f"\n{error}"
    raise AssertionError(f"{stream.name!r} on {network.target} differs from the reference{where}\n{how}")


def _mismatch(network: Network, graph: Graph, inputs: Mapping[str, Array], tolerance: float | None) -> str | None:
    expected = evaluate(graph, inputs)
    for name, actual in network.run(inputs).items():
        if how := difference(np.asarray(actual), expected[name], tolerance):
            return f"output {name!r}: {how}"
    return None


def _cut_after(graph: Graph, layers: Sequence[Node]) -> Graph:
    """The graph of these layers alone, in which whatever the rest would read is an output."""
    kept = set(layers)
    start = graph.copy()
    start.remove_nodes_from([node for node in graph if node not in kept and not isinstance(node, Input | Constant)])
    for index, tensor in enumerate(tensor for node in layers for tensor in graph.outputs(node)):
        if any(reader not in kept for reader, _ in graph.readers(tensor)):
            start.add_all(Output(name=f"tensor{index}"), tensor)
    start.prune()
    return start
