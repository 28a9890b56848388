"""How much error each quantised layer adds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from graphdsl.nodes import Array, Graph
from graphdsl.nodes.quantized import quantization_of

from .calibration import Calibration, probe
from .plan import Plan
from .rewriting import add_quantized_steps, replace_steps


class LayerError(NamedTuple):
    """Root-mean-square errors, as shares of the root mean square of the layer's float result."""

    name: str
    added: float
    """When the layer alone is quantised."""
    total: float
    """When every layer before it is quantised too."""


class ErrorReport(tuple[LayerError, ...]):
    """An entry for each layer that rounds, in order of computation. It prints as a table."""

    def __str__(self) -> str:
        width = max(len(name) for name in ("Layer", *(layer.name for layer in self)))
        rows = [f"{layer.name:{width}}  {layer.added:7.2%}  {layer.total:7.2%}" for layer in self]
        return "\n".join([f"{'Layer':{width}}  {'Added':>7}  {'Total':>7}", *rows])


def measure_errors(
    graph: Graph, plan: Plan, calibration: Calibration, samples: Sequence[Mapping[str, Array]]
) -> ErrorReport:
    steps = [step for step in plan.steps if not step.keeps_quantization]
    reals = [step.outputs[0] for step in steps]
    apart, whole = graph.copy(), graph.copy()
    forms = [
        (apart, add_quantized_steps(apart, plan, calibration, apart=True)),
        (whole, replace_steps(whole, plan, calibration)),
    ]
    run_float = probe(graph, reals)
    runs = [(probe(form, [codes[real] for real in reals]), codes) for form, codes in forms]
    signal, noise = np.zeros((len(steps), 1)), np.zeros((len(steps), len(runs)))
    for sample in samples:
        expected = run_float(sample)
        signal[:, 0] += [_energy(expected[real]) for real in reals]
        for column, (run, codes) in enumerate(runs):
            values = {tensor: quantization_of(tensor.info).dequantize(array) for tensor, array in run(sample).items()}
            noise[:, column] += [_energy(values[codes[real]] - expected[real]) for real in reals]
    shares = np.sqrt(noise / np.where(signal > 0, signal, 1)).tolist()
    return ErrorReport(LayerError(step.name, *share) for step, share in zip(steps, shares, strict=True))


def _energy(values: Array) -> float:
    return float(np.square(values, dtype=np.float64).sum())
