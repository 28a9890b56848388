"""Runs the reference around each mutator, to find one that changes the answer."""

from collections.abc import Iterator, Mapping

from graphdsl.nodes import Array, Constant, Graph, Input, Tensor, trace

from .comparison import difference


class Verifier:
    """Holds the value of every tensor on some sample inputs, as of the last graph that it saw."""

    def __init__(self, graph: Graph, samples: Mapping[str, Array], tolerance: float | None = None) -> None:
        self._samples, self._tolerance = samples, tolerance
        self._graph, self._values = graph.copy(), dict(trace(graph, samples))
        # Rounding a computed float may tip it into the next code when its last bit changes.
        self._rounds = any(t.dtype.kind == "f" and not isinstance(t.node, Input | Constant) for t in self._values)

    def change(self, graph: Graph) -> str | None:
        """Where the answer of `graph` parts from that of the last one, if it does."""
        values = dict(trace(graph, self._samples))

        def differs(old: Tensor, new: Tensor) -> str | None:
            codes = int(self._rounds and old.info.quantization is not None)
            return difference(values[new], self._values[old], self._tolerance, codes)

        outputs = graph.output_tensors
        for name, before in self._graph.output_tensors.items():
            if differs(before, outputs[name]):
                # Only the outputs decide, as a sound rewrite may give a node that it keeps other inputs.
                pairs = [*self._counterparts(graph), (before, outputs[name])]
                old, how = next((old, how) for old, new in pairs if (how := differs(old, new)))
                return f"the output {name!r} is different, and the first tensor to differ is that of {old}: {how}"
        self._graph, self._values = graph.copy(), values
        return None

    def _counterparts(self, graph: Graph) -> Iterator[tuple[Tensor, Tensor]]:
        """What each node that is in both graphs read before, and what it reads now."""
        for node in graph.in_order():
            if node in self._graph:
                yield from zip(self._graph.inputs(node), graph.inputs(node), strict=False)
