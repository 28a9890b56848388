"""Depthwise convolution and pooling have a CPU kernel for each layout, and the two give the same bits."""

import numpy as np
import pytest
from support import assert_like_reference, build, noise, steps_of

from graphdsl import *

WINDOWS = [
    {"kernel": 2, "stride": 2},
    {"kernel": 3, "padding": 1},
    {"kernel": 3, "stride": 2, "padding": 1},
    {"kernel": 3, "stride": (2, 3), "padding": (0, 2, 1, 0)},
    {"kernel": 5, "padding": 2},
    {"kernel": 5, "stride": 2, "padding": 2},
    {"kernel": (7, 9), "stride": (2, 4), "padding": "same"},
    {"kernel": (3, 4), "dilation": (2, 7), "padding": (2, 20, 1, 3)},
]
SIGNAL_WINDOWS = [
    {"kernel": (1, 23), "padding": (0, 11)},
    {"kernel": (1, 3), "stride": 3},
    {"kernel": (1, 5), "dilation": 9, "padding": (0, 36, 0, 0)},
    {"kernel": 3, "padding": 1},
]
CASES = [
    *((shape, window) for shape in [(2, 17, 11, 45), (1, 3, 5, 2), (1, 2, 70, 301)] for window in WINDOWS),
    *((shape, window) for shape in [(2, 19, 1, 43), (1, 5, 1, 2100)] for window in SIGNAL_WINDOWS),
]


def layers(window):
    return [
        DepthwiseConvolutionLayer(**window, name="filter") << ActivationLayer("relu6"),
        PoolingLayer("max", **window),
        PoolingLayer("avg", **window, ceil_mode=True),
    ]


@pytest.mark.parametrize(("shape", "window"), CASES, ids=str)
def test_both_layouts(instruction_set, shape, window):
    x = noise(shape)
    x[0, 1, -1, -1] = np.nan
    interleaved = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
    for layer in layers(window):
        stream = build(shape, layer)
        network = stream.finalize(instruction_set, threads=3)
        assert len(steps_of(network)) == 1
        assert_like_reference(network, stream, x)
        other = build(interleaved.shape, PermuteLayer((0, 3, 1, 2)), layer).finalize(instruction_set, threads=2)
        np.testing.assert_array_equal(other(interleaved), network(x))


def test_planes_of_a_slice_into_a_concatenation(instruction_set):
    pools = (PoolingLayer(kind, 3, 1, 1) for kind in ("max", "avg"))
    stream = build((2, 4, 12, 40), SliceLayer((1, 2, 3), (4, 11, 37), (1, 2, 3)), ConcatLayer(*pools, axis=3))
    network = stream.finalize(instruction_set)
    assert steps_of(network) == ["PoolFunction"] * 2
    assert_like_reference(network, stream)
