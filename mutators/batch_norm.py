"""Folds batch normalisation into the weights before it, or else makes it elementwise work that can fuse."""

import numpy as np

from graphdsl.nodes import Array, BatchNormalization, Elementwise, Graph, Operand, Tensor, apply, derive
from graphdsl.nodes.normalization import normalization_scale

from .linear import LARGEST_CANCELLATION, Linear, channel_axis, scale_filters, with_parameters
from .rewrite import Match, joined_name, require, require_constants, require_float32, rule

_SCALE_AND_SHIFT = apply("multiply_add", Operand(0), Operand(1), Operand(2))


@rule(Linear, BatchNormalization)
def fold_batch_norm(graph: Graph, linear: Match[Linear], norm: Match[BatchNormalization]) -> Tensor:
    x, weights, *bias = linear.inputs
    _, gamma, beta, mean, variance = norm.inputs
    require_float32(x)
    require_constants(weights, *bias, gamma, beta, mean, variance)
    require(channel_axis(linear) == 1, "the normalised axis is not that of the filters")
    scale = derive(normalization_scale, gamma, variance, norm.node.epsilon)
    folded = derive(scale_filters, weights, scale), derive(_shift, scale, beta, mean, *bias)
    return with_parameters(graph, linear, joined_name(linear, norm), x, *folded)


def _shift(scale: Array, beta: Array, mean: Array, bias: Array | float = 0) -> Array:
    return np.asarray((bias - mean.astype(np.float64)) * scale + beta, beta.dtype)


@rule(BatchNormalization)
def lower_batch_norm(graph: Graph, norm: Match[BatchNormalization]) -> Tensor:
    """One multiply-add where that is accurate, and otherwise the node's own expansion."""
    x, gamma, beta, mean, variance = norm.inputs
    require_float32(x)
    if not (gamma.value is None or beta.value is None or mean.value is None or variance.value is None):
        scale = derive(normalization_scale, gamma, variance, norm.node.epsilon)
        with np.errstate(all="ignore"):
            spread = np.abs(gamma.value).max(initial=0)
            accurate = (np.abs(mean.value * scale.value) <= LARGEST_CANCELLATION * spread).all()
        if accurate:
            shape = (x.shape[1], *[1] * (x.info.rank - 2))
            operands = [graph.add(derive(np.reshape, c, shape)) for c in (scale, derive(_shift, scale, beta, mean))]
            return graph.add(Elementwise(_SCALE_AND_SHIFT, name=norm.node.name), x, *operands)
    return norm.node.expand(graph, *norm.inputs)
