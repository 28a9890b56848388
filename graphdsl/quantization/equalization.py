"""Evens out the channels of a tensor, which will share one scale, by moving factors into the weights around it.

Where only ReLUs, sums and pools lie between some layers with weights and others, a channel can be multiplied in the
first ones and divided in the second ones, and the float graph still gives the same answers.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from networkx.utils import UnionFind

from graphdsl.mutators.clamps import clamp_bounds
from graphdsl.nodes import Array, Convolution, Elementwise, Flatten, Graph, Node, Operand, Pool, Reduce, Reshape, Tensor
from graphdsl.operator_traits import by_group

from .calibration import probe
from .plan import Plan

_WIDEST_RATIO = 16  # a channel that is quiet on a few samples need not be on others
_ACTIVITY_SHARE = 0.25  # what evens out the data makes the weights that read it uneven, and those matter more


@dataclass(frozen=True)
class _Trunk:
    """Tensors with the same channels, the layers whose filters make them, and the layers that read them."""

    tensors: list[Tensor]
    makers: list[Node]
    readers: list[Node]


def equalize_channels(graph: Graph, plan: Plan, samples: Sequence[Mapping[str, Array]]) -> None:
    trunks = _trunks(graph, plan)
    rounded = {tensor for group in plan.groups for tensor in group.tensors}
    peaks = {t: np.zeros(t.shape[1]) for trunk in trunks for t in trunk.tensors if t in rounded}
    for values in map(probe(graph, peaks), samples):
        for tensor, array in values.items():
            peaks[tensor] = np.maximum(peaks[tensor], np.abs(array).max((0, *range(2, array.ndim)), initial=0))
    for trunk in trunks:
        with np.errstate(all="ignore"):
            activity = _shares([peaks[tensor] for tensor in trunk.tensors if tensor in peaks])
            weight = _shares([_weight_peaks(graph, reader) for reader in trunk.readers])
            factors = weight ** (1 - _ACTIVITY_SHARE) / activity**_ACTIVITY_SHARE
        if np.isfinite(factors).all():
            _rescale(graph, trunk, factors)
    graph.prune()


def _trunks(graph: Graph, plan: Plan) -> list[_Trunk]:
    weighted = {step.node for step in plan.steps if step.has_weights and _has_channels_second(step.node, step.inputs)}
    passing = {node for node in graph if _passes_factors(graph, node)}
    linked: UnionFind[Tensor] = UnionFind()
    for node in passing:
        linked.union(*graph.inputs(node), *graph.outputs(node))
    members: dict[Tensor, list[Tensor]] = {}
    for tensor in (tensor for node in graph.in_order() for tensor in graph.outputs(node)):
        members.setdefault(linked[tensor], []).append(tensor)
    trunks = []
    for tensors in members.values():
        makers = [tensor.node for tensor in tensors if tensor.node not in passing]
        readers = [reader for tensor in tensors for reader, _ in graph.readers(tensor) if reader not in passing]
        if weighted.issuperset(makers + readers):
            trunks.append(_Trunk(tensors, makers, readers))
    return trunks


def _has_channels_second(node: Node, inputs: Sequence[Tensor]) -> bool:
    return isinstance(node, Convolution) or inputs[0].info.rank == 2


def _passes_factors(graph: Graph, node: Node) -> bool:
    """Whether a positive factor on a channel of the inputs is the same factor on that channel of the output."""
    tensors = (*graph.inputs(node), *graph.outputs(node))
    if len({tensor.shape[:2] for tensor in tensors}) != 1 or min(tensor.info.rank for tensor in tensors) < 2:
        return False
    match node:
        case Elementwise(program=program):
            is_sum = program == Operand(0) + Operand(1) and tensors[0].info.rank == tensors[1].info.rank
            return is_sum or clamp_bounds(node) == (0, math.inf)
        case Reduce(kind=kind, axes=axes):
            return kind not in ("prod", "sum_square") and all(axis % tensors[0].info.rank > 1 for axis in axes)
    return isinstance(node, Pool | Flatten | Reshape)


def _shares(peaks: Sequence[Array]) -> Array:
    """For each channel, the largest share of any tensor's range that it takes."""
    return np.asarray(np.max([peak / peak.max() for peak in peaks], 0).clip(1 / _WIDEST_RATIO))


def _weight_peaks(graph: Graph, reader: Node) -> Array:
    """For each input channel, the largest share of any filter's range that its weights take."""
    weights = np.abs(by_group(reader, np.asarray(graph.inputs(reader)[1].value))).max(3)
    return np.ravel(np.nan_to_num(weights / weights.max(2, keepdims=True)).max(1))


def _rescale(graph: Graph, trunk: _Trunk, factors: Array) -> None:
    for maker in trunk.makers:
        for index, tensor in enumerate(graph.inputs(maker)[1:], 1):
            _set_parameter(graph, maker, index, (np.asarray(tensor.value).T * factors).T)
    for reader in trunk.readers:
        weights = by_group(reader, np.asarray(graph.inputs(reader)[1].value))
        _set_parameter(graph, reader, 1, weights / factors.reshape(len(weights), 1, -1, 1))


def _set_parameter(graph: Graph, node: Node, index: int, value: Array) -> None:
    old = graph.inputs(node)[index]
    graph.replace(old, graph.constant(value.reshape(old.shape), old.dtype, old.node.name), [(node, index)])
