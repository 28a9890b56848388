"""Puts the quantised nodes of a plan into a graph."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from graphdsl.codes import bias_codes, dequantized, quantized, sum_scales, symmetric_by_filter
from graphdsl.mutators.clamps import remove_idle_clamps
from graphdsl.nodes import Constant, Elementwise, Graph, GraphError, Tensor
from graphdsl.operator_traits import program_on_codes

from .calibration import Calibration
from .plan import Plan, Step
from .rounding import InputMoments


def apply_plan(graph: Graph, plan: Plan, calibration: Calibration) -> None:
    replace_steps(graph, plan, calibration)
    graph.prune()
    remove_idle_clamps(graph)


def replace_steps(graph: Graph, plan: Plan, calibration: Calibration) -> dict[Tensor, Tensor]:
    """As `add_quantized_steps`, and whatever stays in float then reads the steps' results dequantised."""
    results = add_quantized_steps(graph, plan, calibration)
    for real, codes in results.items():
        graph.replace(real, dequantized(graph, codes, real.node.name))
    return results


def add_quantized_steps(
    graph: Graph, plan: Plan, calibration: Calibration, apart: bool = False
) -> dict[Tensor, Tensor]:
    """Add the steps beside the float nodes, and return the codes for each of their float results.

    With `apart`, every step starts from the float nodes' values, so that no error passes from one to the next.
    """
    operands: dict[Tensor, Tensor] = {}
    results: dict[Tensor, Tensor] = {}
    for step in plan.steps:
        for x in step.activations:
            if x not in operands:
                quantization = results[x].info.quantization if x in results else calibration.quantizations[x]
                operands[x] = quantized(graph, x, np.uint8, quantization, x.node.name)
        try:
            outputs = _add_step(graph, step, [operands[x] for x in step.activations], calibration)
        except GraphError as error:
            raise type(error)(f"cannot quantise {step.node}: {error}") from None
        results.update(zip(step.outputs, outputs, strict=True))
        if not apart:
            operands.update(zip(step.outputs, outputs, strict=True))
    return results


def _add_step(graph: Graph, step: Step, activations: list[Tensor], calibration: Calibration) -> tuple[Tensor, ...]:
    node = step.node
    if step.keeps_quantization:
        return graph.add_all(replace(node), *activations)
    changes: dict[str, Any] = {"quantization": calibration.quantizations[step.outputs[0]], "name": step.name}
    inputs = activations
    if isinstance(node, Elementwise):
        changes |= {"program": program_on_codes(node), "dtype": np.uint8}
        codes = dict(zip(step.activations, activations, strict=True))
        inputs = [codes.get(tensor, tensor) for tensor in step.inputs]
    elif step.has_weights:
        inputs = [*activations, *_parameters(graph, step, activations[0], calibration.moments.get(step))]
    y = graph.add(replace(node, **changes), *inputs)
    if isinstance(step.clamp, Elementwise):
        y = graph.add(Elementwise(step.clamp.program, name=step.clamp.name), y)
    return (y,)


def _parameters(graph: Graph, step: Step, x: Tensor, moments: InputMoments | None) -> tuple[Tensor, Tensor]:
    """The int8 weights and the int32 bias, which takes back the mean error of rounding the weights."""
    _, weights, *given = step.inputs
    real = np.asarray(weights.value)
    bias = np.asarray(given[0].value if given else np.zeros(len(real)), np.float64)
    quantization = symmetric_by_filter(real, bias, x.info)
    codes, drift = (moments or InputMoments(step)).round((real.T / quantization.scales).T)
    rounded = graph.add(Constant(codes, quantization, name=weights.node.name))
    whole_bias = bias_codes(bias - drift * quantization.scales, sum_scales(x.info, rounded.info))
    return rounded, graph.add(Constant(whole_bias, name=f"{step.node.name}.bias"))
