"""Fully connected layers that read one tensor take one launch."""

import pytest
from opencl_support import check, kernels_of
from support import build

from graphdsl import *


def dense(name, width=16, **options):
    return FullyConnectedLayer(width, name=name, **options)


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_the_projections_of_attention(precision):
    x = build((2, 5, 12))
    query, key, value = (SubStream(x) << dense(name, width) for name, width in {"q": 16, "k": 16, "v": 32}.items())
    network = check(query << AttentionLayer(key, value, 2), precision=precision)
    assert len(kernels_of(network)) == 2
    assert network.workloads[0].name == "q+k+v"


@pytest.mark.parametrize(
    ("second", "products"),
    [
        (dense("b"), 1),
        (dense("b", bias=False), 2),
        (dense("b", 12), 2),
        (dense("b") << ActivationLayer("relu"), 2),
        (dense("b") << OutputLayer(name="b"), 2),
    ],
    ids=["alike", "no bias", "unaligned", "epilogue", "output"],
)
def test_which_are_merged(second, products):
    stream = build((3, 12), ConcatLayer(dense("a"), second, axis=1), SoftmaxLayer(), OutputLayer(name="y"))
    assert len(kernels_of(check(stream), "convolution")) == products
