"""Average pooling moved in front of a pointwise convolution."""

import pytest
from mutator_support import kinds, start

from graphdsl import *
from graphdsl.mutators.pool_first import pool_before_pointwise
from graphdsl.nodes import Convolution, Pool
from graphdsl.testing import assert_does_not_fire, assert_fires


@pytest.mark.parametrize(
    "pool", [PoolingLayer("avg"), PoolingLayer("avg", 2, 2, ceil_mode=True, count_include_pad=True)]
)
def test_the_pool_goes_first(pool):
    graph = assert_fires(pool_before_pointwise, start() << ConvolutionLayer(6, 1, groups=2) << pool)
    assert kinds(graph) == [Pool, Convolution]


@pytest.mark.parametrize(
    "layers",
    [
        ConvolutionLayer(6, 1) << PoolingLayer("max", 2, 2),
        ConvolutionLayer(6, 1) << PoolingLayer("avg", 2, 2, 1, count_include_pad=True),
        ConvolutionLayer(6, 3) << PoolingLayer("avg", 2, 2),
        ConvolutionLayer(6, 1, 2) << PoolingLayer("avg", 2, 2),
        ConvolutionLayer(6, 1, padding=1) << PoolingLayer("avg", 2, 2),
    ],
)
def test_other_pairs_keep_their_order(layers):
    assert_does_not_fire(pool_before_pointwise, start() << layers)
