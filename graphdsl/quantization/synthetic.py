"""Arm Compute Library's synthetic data type pass."""

from __future__ import annotations

from graphdsl.codes import covering
from graphdsl.mutators.clamps import clamp_bounds
from graphdsl.nodes import Graph, QuantizationInfo, Tensor

from .calibration import Calibration
from .plan import Plan
from .preparation import prepare
from .rewriting import apply_plan

_WIDEST = 16.0
_DONE = "synthetic"


def synthetic_data_type(graph: Graph) -> bool:
    """A mutator that gives the graph that `quantize` would, with made-up ranges: for timing, not for results."""
    if graph.graph.get(_DONE):
        return False
    graph.graph[_DONE] = True
    prepare(graph)
    plan = Plan(graph)
    quantizations: dict[Tensor, QuantizationInfo] = {}
    for group in plan.groups:
        lows, highs = zip(*(clamp_bounds(tensor.node) or (-_WIDEST, _WIDEST) for tensor in group.tensors), strict=True)
        quantizations |= dict.fromkeys(group.tensors, covering(max(min(lows), -_WIDEST), min(max(highs), _WIDEST)))
    apply_plan(graph, plan, Calibration(quantizations))
    return True
