"""Streams: the fluent way to build a graph."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self, cast

import networkx as nx
import numpy as np

from graphdsl.backends import Support, create_backend
from graphdsl.backends.files import as_path
from graphdsl.mutators import DEFAULT_MUTATORS, Mutator, resolve_mutators
from graphdsl.nodes import (
    Graph,
    GraphError,
    Input,
    Node,
    Output,
    Shape,
    Tensor,
    TensorInfo,
    UnsupportedError,
    specialise,
)
from graphdsl.nodes.outline import Outline
from graphdsl.nodes.specialisation import ExactShape, copy_into, has_free_sizes

from .collector import collector_paused
from .inspection import Picture, Summary, summarize_stream
from .keeping import keep_results
from .layers.base import Layer, LayerLike, as_layer
from .loading import require_package
from .network import Network
from .plans import checked_shapes
from .validation import support_in_outline
from .weights import Weights, WeightSource


@dataclass
class _Shared:
    """What a stream has in common with its substreams."""

    name: str
    weights: Weights
    graph: Graph = field(default_factory=Graph)
    unnamed: Counter[str] = field(default_factory=Counter)
    extending: list[Stream] = field(default_factory=list)
    superseded: list[Node] = field(default_factory=list)
    """Outputs of a loaded model that another now continues from. They go once the whole `<<` has succeeded."""
    results: list[Tensor] = field(default_factory=list)
    """Where each layer ended. Names alone cannot tell two layers of one name from one layer of two nodes."""


class Stream:
    """A graph, and a tail at which `<<` adds layers.

    `weights` is where layers find theirs by name: a mapping, a `.safetensors` or `.npz` file, a folder of
    `.npy` files, or `RandomWeights`.
    """

    def __init__(self, name: str = "stream", weights: WeightSource = None) -> None:
        if not isinstance(name, str):
            raise GraphError(f"a stream's name must be a string, got a {type(name).__name__}")
        self._shared = _Shared(name, Weights(weights))
        self._tail: tuple[Tensor, ...] = ()

    def __repr__(self) -> str:
        tail = ", ".join(str(tensor.info) for tensor in self._tail) or "nothing"
        return f"<{type(self).__name__} {self.name!r} ending in {tail}>"

    @property
    def name(self) -> str:
        return self._shared.name

    @property
    def graph(self) -> Graph:
        """The layers' nodes, with their parameters as written."""
        return self._shared.graph

    @property
    def weights(self) -> Weights:
        return self._shared.weights

    @property
    def tail(self) -> Tensor:
        """The tensor that the next layer will read."""
        if not self._tail:
            raise GraphError("the stream is empty: begin with an InputLayer")
        if len(self._tail) > 1:
            raise GraphError(f"{self._tail[0].node} has {len(self._tail)} outputs: pick one from `stream.outputs()`")
        return self._tail[0]

    @property
    def shape(self) -> Shape:
        """The tail's shape. None stands for a size that a loaded model leaves free."""
        # Layers get the `FreeSize` itself, which explains the refusal if they need it.
        return self.tail.shape if self._shared.extending else cast(Shape, self.tail.info.sizes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tail.dtype

    def outputs(self) -> list[SubStream]:
        """A substream for each output of the last layer."""
        return [SubStream(self).move_to(tensor) for tensor in self._tail]

    def __lshift__(self, layer: LayerLike) -> Self:
        """Add a layer, a list of layers, a node or a copy of another stream. A mistake adds nothing."""
        shared = self._shared
        size, tail, unnamed, read = len(self.graph), self._tail, shared.unnamed.copy(), shared.weights.mark()
        superseded, finished = shared.superseded.copy(), len(shared.results)
        shared.extending.append(self)
        try:
            for part in as_layer(layer).flattened():
                self._apply(part)
        except BaseException:
            self.graph.remove_nodes_from(self.graph.newest(len(self.graph) - size))
            self._tail, shared.unnamed, shared.superseded = tail, unnamed, superseded
            shared.weights.roll_back(read)
            del shared.results[finished:]
            raise
        finally:
            shared.extending.pop()
        while shared.superseded and not shared.extending:
            self.graph.remove_nodes_from([shared.superseded.pop()])
        return self

    def _apply(self, layer: Layer) -> None:
        kind, name = type(layer).__name__, layer.name
        if not isinstance(name, str | None):
            raise GraphError(f"{kind}: name must be a string, got {name!r}")
        if not name:
            self._shared.unnamed[kind] += 1
            name = layer.default_name(self._shared.unnamed[kind])
        try:
            layer.check_types()
            layer.apply(self, name)
        except GraphError as error:
            if not getattr(error, "names_layer", False):
                # Shape rules name their node, which would say the same thing twice.
                error.args = (f"{kind} {name!r}: {str(error).split(f' {name!r}: ', 1)[-1]}",)
                error.names_layer = True  # type: ignore[attr-defined]
            raise
        self._shared.results += self._tail

    def add(self, node: Node, *inputs: Tensor) -> Self:
        """For layers: add one node, whose outputs become the tail."""
        if isinstance(node, Input | Output):
            self._refuse_namesake(node)
        self._tail = self.graph.add_all(node, *inputs) or self._tail
        return self

    def _refuse_namesake(self, end: Input | Output) -> None:
        kind = Input if isinstance(end, Input) else Output
        namesakes = (node for node in self.graph if isinstance(node, kind) and node.name == end.name)
        if any(node not in self._shared.superseded for node in namesakes):
            raise GraphError(f"there is an {type(end).__name__.lower()} called {end.name!r} already")

    def branch(self) -> SubStream:
        """For layers: `SubStream(self)`."""
        return SubStream(self)

    def move_to(self, *tail: Tensor) -> Self:
        """For layers: continue from these tensors."""
        self._tail = tail
        return self

    def tail_of(self, other: Stream) -> tuple[Tensor, ...]:
        """For layers: where another stream on this graph stands."""
        if other.graph is not self.graph:
            raise GraphError(f"{other!r} belongs to another graph; branch off with SubStream(stream)")
        if any(tensor.node not in self.graph for tensor in other._tail):
            raise GraphError(f"{other!r} ends in a layer that was refused")
        return other._tail

    def operand(self, other: Stream) -> Tensor:
        """For layers: the tail of a stream that was given as an operand."""
        if any(other is stream for stream in self._shared.extending):
            raise GraphError(
                "the stream being extended cannot be an operand, as its tail moves on: "
                "keep an earlier point with SubStream(stream), or name the current one with IdentityLayer()"
            )
        self.tail_of(other)
        return other.tail

    def append_copy(self, other: Stream) -> None:
        """For layers: add the nodes of a one-input graph, with the tail as its input."""
        inputs = other.graph.input_tensors
        if other.graph is self.graph or len(inputs) != 1:
            raise GraphError(f"only a separate stream with one input can be appended, got {other!r}")
        ((name, start),) = inputs.items()
        if not _can_feed(self.tail.info, start):
            raise GraphError(f"{other!r} takes a {start.info}, got a {self.tail.info}")
        if outputs := [node for node in other.graph if isinstance(node, Output)]:
            readers = (reader for reader, _ in self.graph.readers(self.tail))
            self._shared.superseded += [node for node in readers if isinstance(node, Output) and node.provisional]
        for node in outputs:
            self._refuse_namesake(node)
        if _is_exact(start):
            outline = TensorInfo(start.shape, self.dtype, self.tail.info.quantization)
            self.add(ExactShape(outlines=[outline], name=other.name), self.tail)
        copies = copy_into(self.graph, other.graph, {name: self.tail})
        self._shared.results += [copies[tensor] for tensor in other._shared.results if tensor in copies]
        self._tail = tuple(copies[tensor] for tensor in other._tail)

    def finished_graph(self) -> Graph:
        """A copy of the graph in which the outputs are marked, and every layer reaches one."""
        graph = self.graph.copy()
        marks = [node for node in graph if isinstance(node, Output)]
        if not marks or (all(mark.provisional for mark in marks) and not any(graph.succ[t.node] for t in self._tail)):
            passed = nx.ancestors(graph, self.tail.node) if marks else set()
            graph.remove_nodes_from(mark for mark in marks if _leads_on(graph, mark, {*passed, self.tail.node}))
            taken, names = graph.output_tensors, (f"output{n if n > 1 else ''}" for n in count(1))
            graph.add_all(Output(name=next(name for name in names if name not in taken)), self.tail)
        for node in graph:
            if not isinstance(node, Output) and not graph.succ[node]:
                raise GraphError(f"{node} reaches no output: join it to one, or mark it with an OutputLayer")
        return graph

    def validate(
        self, target: str = "cpu", *, shapes: Mapping[str, Shape] | None = None, **options: Any
    ) -> list[Support]:
        """For each node, whether `target` has a function for it, and if not why. Nothing is prepared.

        `shapes` gives sizes, by input name, for the axes that may change.
        """
        graph, backend = self.finished_graph(), create_backend(target, **options)
        shapes = checked_shapes(graph, shapes)
        if has_free_sizes(graph) and not shapes:
            return support_in_outline(graph, backend)
        return backend.support(specialise(graph, shapes))

    def summary(self, target: str = "cpu", *, shapes: Mapping[str, Shape] | None = None, **options: Any) -> Summary:
        """Each node's shapes, parameters and arithmetic, and whether `target` would run it in NumPy."""
        graph = self.finished_graph()
        return summarize_stream(graph, create_backend(target, **options), checked_shapes(graph, shapes))

    def picture(self) -> Picture:
        """The graph as it was written."""
        return Picture({self.name: self.graph})

    def _repr_svg_(self) -> str | None:
        with suppress(UnsupportedError):  # without Graphviz, a notebook shows the text form
            return self.picture()._repr_svg_()
        return None

    def finalize(
        self,
        target: str = "cpu",
        *,
        threads: int | None = None,
        precision: str = "float32",
        mutators: Sequence[Mutator | str] | None = None,
        verify: Any = None,
        keep: Sequence[str] = (),
        **options: Any,
    ) -> Network:
        """Optimise the graph and prepare it for `target`. The stream stays as it is.

        `mutators` are callables, or names that installed plugins offer. `verify` takes sample inputs (a mapping,
        an array or a tuple of arrays), on which the reference must give the same answer after every mutator.
        `keep` names layers whose results become outputs too.
        """
        chosen = DEFAULT_MUTATORS if mutators is None else resolve_mutators(mutators)
        backend = create_backend(target, threads=threads, precision=precision, **options)
        with collector_paused():
            graph = self.finished_graph()
            keep_results(graph, keep, self._shared.results)
            if unread := self.weights.unread():
                listed = ", ".join(map(repr, unread[:5])) + (", ..." if len(unread) > 5 else "")
                warnings.warn(f"no layer of {self.name!r} reads {len(unread)} of its weights: {listed}", stacklevel=2)
            return Network(graph, backend, chosen, verify)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the graph and its weights as an ONNX file, which `graphdsl.load` reads back."""
        file = as_path(path)
        require_package("onnx", "exporting a model")
        from .onnx_export import export_onnx

        export_onnx(self.finished_graph(), self.name, file)


def _can_feed(tail: TensorInfo, start: Tensor) -> bool:
    """A stream's sizes are inferred again where it is appended, but a loaded model takes only those of its file."""
    if isinstance(start.info, Outline) or _is_exact(start):
        return Outline(None if start.info.sizes is None else start.shape, start.dtype).admits(tail)
    return (tail.rank, tail.dtype) == (start.info.rank, start.dtype)


def _is_exact(start: Tensor) -> bool:
    return isinstance(start.node, Input) and start.node.exact


def _leads_on(graph: Graph, mark: Output, path: set[Node]) -> bool:
    return any(reader in path for reader, _ in graph.readers(graph.inputs(mark)[0]))


class SubStream(Stream):
    """A second tail on the graph of `stream`, starting where that one stands now."""

    def __init__(self, stream: Stream) -> None:
        if not isinstance(stream, Stream):
            raise GraphError(f"a SubStream branches from a Stream, got {stream!r}")
        self._shared, self._tail = stream._shared, stream._tail
