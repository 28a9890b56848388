"""Runs samples through the float graph, to learn what the quantised one has to hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from graphdsl.backends import create_backend
from graphdsl.codes import covering
from graphdsl.mutators import DEFAULT_MUTATORS
from graphdsl.network import Network
from graphdsl.nodes import Array, Graph, GraphError, Output, QuantizationInfo, Softmax, Tensor

from .histogram import Histogram
from .plan import Group, Plan, Step
from .rounding import InputMoments


@dataclass(frozen=True)
class Calibration:
    quantizations: Mapping[Tensor, QuantizationInfo]
    moments: Mapping[Step, InputMoments] = field(default_factory=dict)


def probe(graph: Graph, tensors: Iterable[Tensor]) -> Callable[[Mapping[str, Array]], dict[Tensor, Array]]:
    """A function from the graph's inputs to the values of these tensors, computed on the CPU."""
    graph, watched = graph.copy(), list(dict.fromkeys(tensors))
    if not watched:
        return lambda inputs: {}
    graph.remove_nodes_from([node for node in graph if isinstance(node, Output)])
    for index, tensor in enumerate(watched):
        graph.add_all(Output(name=str(index)), tensor)
    graph.prune()
    network = Network(graph, create_backend("cpu", threads=None, precision="float32"), DEFAULT_MUTATORS)
    return lambda inputs: dict(zip(watched, network.run(inputs).values(), strict=True))


def calibrate(graph: Graph, plan: Plan, samples: Iterable[Mapping[str, Array]]) -> Calibration:
    histograms = {group: Histogram() for group in plan.groups}
    histogram_of = {tensor: histograms[group] for group in plan.groups for tensor in group.tensors}
    moments = {step: InputMoments(step) for step in plan.steps if step.has_weights}
    run = probe(graph, [*histogram_of, *(step.inputs[0] for step in moments)])
    for index, sample in enumerate(samples):
        values = run(sample)
        for tensor, histogram in histogram_of.items():
            if not np.isfinite(values[tensor]).all():
                raise GraphError(
                    f"on sample {index}, {tensor} gives NaN or infinity, which no code stands for: "
                    "name it and the layers that read it in keep_float"
                )
            histogram.add(values[tensor])
        for step, of_inputs in moments.items():
            of_inputs.add(values[step.inputs[0]])
    chosen = {group: _quantization(group, histogram) for group, histogram in histograms.items()}
    return Calibration({tensor: chosen[group] for group in plan.groups for tensor in group.tensors}, moments)


def _quantization(group: Group, histogram: Histogram) -> QuantizationInfo:
    if any(isinstance(tensor.node, Softmax) for tensor in group.tensors):
        return covering(histogram.low, max(histogram.high, 1))  # however unsure the samples left it
    return covering(*histogram.least_squares_range() if group.may_clip else (histogram.low, histogram.high))
