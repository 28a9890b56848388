"""Post-training quantisation."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sized
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from graphdsl.nodes import Array, Constant, Graph, GraphError, Input, Output, checks
from graphdsl.nodes.specialisation import has_free_sizes, with_examples
from graphdsl.plans import named_inputs
from graphdsl.stream import Stream

from .calibration import calibrate
from .equalization import equalize_channels
from .plan import Plan
from .preparation import prepare
from .report import ErrorReport, measure_errors
from .rewriting import apply_plan

_KEPT_SAMPLES = 8  # for equalising, which comes before the one pass, and for the report


class QuantizedStream(Stream):
    """What `quantize` returns: a stream like any other, with a report."""

    def __init__(self, name: str, graph: Graph, measure: Callable[[], ErrorReport]) -> None:
        super().__init__(name)
        self._shared.graph, self._measure = graph, measure

    @cached_property
    def report(self) -> ErrorReport:
        """The error that each layer adds on the first samples, measured when it is first asked for."""
        return self._measure()


def quantize(
    stream: Stream, samples: Iterable[Any], *, keep_float: Collection[str] = (), progress: bool | None = None
) -> QuantizedStream:
    """A copy of `stream` that computes in 8 bits between its float inputs and outputs.

    `samples` is read once. Each is what the network takes: an array, a tuple of arrays or a mapping.
    The layers named in `keep_float` stay in float32. By default, `progress` shows a bar on a terminal.
    """
    if not isinstance(stream, Stream):
        raise GraphError(f"quantize takes a Stream, got a {type(stream).__name__}")
    graph = stream.finished_graph()
    names = _layer_names(graph, keep_float)
    inputs = _checked(graph, samples, progress)
    first = list(islice(inputs, _KEPT_SAMPLES))
    if not first:
        raise GraphError("quantize needs at least one sample, got none")
    if has_free_sizes(graph):
        graph = with_examples(graph, {name: array.shape for name, array in first[0].items()})
    prepare(graph)
    equalize_channels(graph, Plan(graph, names), first)
    plan = Plan(graph, names)
    calibration = calibrate(graph, plan, chain(first, inputs))
    result = QuantizedStream(stream.name, graph.copy(), partial(measure_errors, graph, plan, calibration, first))
    apply_plan(result.graph, plan, calibration)
    _end_like(result, stream)
    return result


def _layer_names(graph: Graph, wanted: Collection[str]) -> list[str]:
    names = [wanted] if isinstance(wanted, str) else list(checks.iterator("keep_float", wanted, "layer names"))
    known = [node.name for node in graph if not isinstance(node, Constant | Input | Output)]
    for name in names:
        if not isinstance(name, str) or name not in known:
            nearest = get_close_matches(str(name), dict.fromkeys(known), cutoff=0)
            raise GraphError(f"keep_float names {name!r}, but no layer is called that; the nearest names are {nearest}")
    return names


def _checked(graph: Graph, samples: Iterable[Any], progress: bool | None) -> Iterator[dict[str, Array]]:
    """Each sample by input name, and copied, since a generator may fill one array again and again."""
    from tqdm import tqdm

    remaining = checks.iterator("samples", samples, "inputs")
    total = len(samples) if isinstance(samples, Sized) else None
    hidden = None if progress is None else not checks.flag("progress", progress)
    for index, sample in enumerate(tqdm(remaining, "Calibrating", total, unit="sample", disable=hidden)):
        try:
            arrays = named_inputs(graph, sample)
        except GraphError as error:
            raise GraphError(f"sample {index}: {error}") from None
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise GraphError(f"sample {index}: input {name!r} holds NaN or infinity")
        yield {name: array.copy() for name, array in arrays.items()}


def _end_like(result: Stream, original: Stream) -> None:
    """Mark the outputs only if `original` does, and stand where it stands."""
    outputs, marked = result.graph.output_tensors, original.graph.output_tensors
    if not marked:
        result.graph.remove_nodes_from([node for node in result.graph if isinstance(node, Output)])
    names = {tensor: name for name, tensor in marked.items()}
    tail = [outputs[names[end.tail]] for end in original.outputs() if end.tail in names]
    result.move_to(*tail or outputs.values())
