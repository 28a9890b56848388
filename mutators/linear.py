"""What the rules that fold into the weights of a convolution or a fully connected node have in common."""

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from graphdsl.nodes import Array, Constant, Convolution, FullyConnected, Graph, Tensor

from .rewrite import Match, require

Linear: TypeAlias = Convolution | FullyConnected

LARGEST_CANCELLATION = 64
"""`(x - m) * s` becomes `x * s - m * s` only if `m * s` is at most this many times the size of a usual result."""

_SMALLEST_WEIGHTS = 1e-30  # below this, weights that matter beside the largest would be subnormal


def channel_axis(linear: Match[Linear]) -> int:
    return 1 if isinstance(linear.node, Convolution) else linear.output.info.rank - 1


def scale_filters(weights: Array, scale: Array) -> Array:
    return np.asarray(weights * scale.astype(weights.dtype).reshape(-1, *[1] * (weights.ndim - 1)))


def with_parameters(graph: Graph, linear: Match[Linear], name: str, x: Tensor, *parameters: Constant) -> Tensor:
    """A node like that of `linear`, with this input, these weights and perhaps a bias."""
    peaks = [max(p.value.max(initial=0), -p.value.min(initial=0)) for p in parameters]
    require(np.isfinite(peaks).all(), "the folded weights would not be finite")
    require(peaks[0] > _SMALLEST_WEIGHTS, "the folded weights would vanish")
    return graph.add(replace(linear.node, name=name), x, *map(graph.add, parameters))
