"""Averages before a pointwise convolution rather than after it, which leaves it fewer pixels."""

from dataclasses import replace

import numpy as np

from graphdsl.nodes import Convolution, Graph, Pool, Tensor

from .rewrite import Match, require, require_float32, rule


@rule(Convolution, Pool)
def pool_before_pointwise(graph: Graph, convolution: Match[Convolution], pool: Match[Pool]) -> Tensor | None:
    """Both are linear, and one mixes only channels while the other mixes only pixels."""
    x, weights, *bias = convolution.inputs
    if pool.node.kind != "avg" or weights.shape[2:] != (1, 1):
        return None
    require_float32(x)
    require(convolution.node.stride == (1, 1) and not np.any(convolution.node.padding), "it strides or pads")
    require(not np.any(pool.node.padding), "the bias would reach the pool's padding")
    require(pool.output.info.size < convolution.output.info.size, "the pool leaves as many pixels")
    return graph.add(replace(convolution.node), graph.add(replace(pool.node), x), weights, *bias)
