"""Depth-first order, with the cache made small enough for small images to need it."""

import pytest
from support import assert_like_reference, build, noise, steps_of

from graphdsl import *
from graphdsl.backends.cpu import backend

relu, same = ActivationLayer("relu"), IdentityLayer()
expand = ConvolutionLayer(48, 1) << relu

CHAINS = {
    "inverted residual": EltwiseLayer(
        expand << DepthwiseConvolutionLayer(3, padding=1) << relu << ConvolutionLayer(8, 1), same, "add"
    ),
    "strided": expand << DepthwiseConvolutionLayer(5, 2, (1, 2, 3, 0)) << relu << ConvolutionLayer(8, 1),
    "ceil pool": ConvolutionLayer(48, 5, 1, 2) << relu << PoolingLayer("max", 3, 2, ceil_mode=True),
    "padded average": expand << PoolingLayer("avg", 3, 2, 1, ceil_mode=True, count_include_pad=True),
    "prologue": EltwiseLayer(same, PoolingLayer("avg"), "mul") << expand << PoolingLayer("max", 2, 2),
    "two chains": [expand << DepthwiseConvolutionLayer(3, padding=1) << relu << ConvolutionLayer(8, 1) << relu] * 2,
}


@pytest.mark.parametrize("height", [60, 61])
@pytest.mark.parametrize("chain", CHAINS)
def test_bands_give_the_same_bits(monkeypatch, chain, height):
    shape = (2, 8, height, 9)
    stream, x = build(shape, CHAINS[chain]), noise(shape)
    whole = stream.finalize(threads=1)
    whole_steps = steps_of(whole)
    monkeypatch.setattr(backend, "_BAND_BYTES_PER_THREAD", 25_000)
    monkeypatch.setattr(backend, "_LEAST_BANDED_BYTES", 100_000)
    banded = stream.finalize(threads=1)
    assert len(steps_of(banded)) >= len(whole_steps) + 10
    assert_like_reference(banded, stream)
    assert banded(x).tobytes() == whole(x).tobytes()


def test_the_sums_after_a_banded_chain_do_not_depend_on_threads():
    shape = (1, 3, 512, 512)
    chain = ConvolutionLayer(32, 3, 2, 1), DepthwiseConvolutionLayer(3, padding=1), ConvolutionLayer(48, 1)
    stream = build(shape, *chain, PoolingLayer("max", 2), OutputLayer(), PoolingLayer("avg"), OutputLayer())
    assert len({stream.finalize(threads=n)(noise(shape))[1].tobytes() for n in (1, 2, 16)}) == 1
