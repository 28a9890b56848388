"""float64: the product of matrices, the operators that expand into it or into simpler nodes, and exponentials."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from sequence_support import with_inputs
from support import build

from graphdsl import *
from graphdsl.backends.opencl import OpenCLBackend
from graphdsl.nodes import OPERATIONS, Elementwise, Operand, apply, patches, specialise
from graphdsl.nodes.recurrent import GRU
from tests.conftest import CONFIGURATIONS, HAS_OPENCL

IMAGES, TOKENS = (2, 6, 13, 19), (3, 5, 4)


@pytest.fixture(params=[name for name in CONFIGURATIONS if name != "opencl-registers"])
def finalize(request):
    """No style applies to float64."""
    return partial(Stream.finalize, **CONFIGURATIONS[request.param])


def doubles(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def assert_precise(actual, expected):
    """A single step in float32 would miss this by far."""
    largest = abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12 * largest, strict=True)


def assert_native_and_precise(finalize, stream, *arrays):
    for output in stream.outputs():
        output << OutputLayer()
    network = finalize(stream)
    assert network.target == "reference" or network.summary().fallbacks == []
    named = dict(zip(network.inputs, arrays, strict=True))
    expected = stream.finalize("reference", mutators=[]).run(named)
    for name, actual in network.run(named).items():
        assert_precise(actual, expected[name])


@pytest.mark.parametrize(
    "shapes",
    [
        ((1, 1), (1, 1)),
        ((53, 7), (7, 71)),
        ((9, 2100), (2100, 35)),
        ((3, 1, 5, 6), (2, 6, 3)),
        ((2, 11, 9), (9, 17)),
        ((21,), (21, 45)),
        ((45, 21), (21,)),
        ((8, 3), (2, 3, 1)),
        ((3, 1, 9, 5), (4, 5, 1)),
        ((3, 1, 5), (5, 1)),
        ((21,), (21,)),
    ],
    ids=str,
)
def test_products_match_numpy(finalize, shapes):
    arrays = [doubles(shape, seed) for seed, shape in enumerate(shapes)]
    a, b = with_inputs(*arrays)
    assert_precise(finalize(a << MatMulLayer(IdentityLayer(), b))(*arrays), np.asarray(np.matmul(*arrays)))


def test_a_product_of_transposed_slices_matches_numpy(finalize):
    x = doubles((23, 19))
    part = SliceLayer((1, 2), (22, 17)) << PermuteLayer((1, 0))
    stream = build(x.shape, MatMulLayer(part, part << PermuteLayer((1, 0))), PermuteLayer((1, 0)), dtype="float64")
    assert_precise(finalize(stream)(x), x[1:22, 2:17].T @ x[1:22, 2:17])


def test_threads_change_no_bit():
    x = doubles((301, 301))
    stream = build(x.shape, MatMulLayer(IdentityLayer(), IdentityLayer()), dtype="float64")
    first, *others = (stream.finalize(threads=count)(x) for count in (1, 2, 5))
    assert all(np.array_equal(first, other) for other in others)


LAYERS = {
    "convolution": (IMAGES, ConvolutionLayer(5, (3, 2), (2, 1), (1, 0, 2, 1), (1, 2)) << ActivationLayer("silu")),
    "one pixel": ((2, 3, 3, 3), ConvolutionLayer(8, 3)),
    "pointwise": (IMAGES, BatchNormalizationLayer() << ConvolutionLayer(7, 1)),
    "grouped": (IMAGES, ConvolutionLayer(4, 3, padding="same", groups=2)),
    "depthwise": (IMAGES, DepthwiseConvolutionLayer(3, 2, multiplier=2)),
    "deconvolution": (IMAGES, DeconvolutionLayer(3, 3, 2, 1)),
    "fully connected": (TOKENS, FullyConnectedLayer(9) << ActivationLayer("tanh")),
    "attention": (TOKENS, AttentionLayer(IdentityLayer(), IdentityLayer(), 2, causal=True)),
    "largest": (IMAGES, PoolingLayer("max", (3, 10), 2, 1, ceil_mode=True)),
    "mean": (IMAGES, PoolingLayer("avg", 3, 3, (1, 1, 0, 0), dilation=2, ceil_mode=True)),
    "mean with padding": (IMAGES, PoolingLayer("avg", (2, 3), 2, 1, ceil_mode=True, count_include_pad=True)),
    "root mean square": (IMAGES, PoolingLayer("l2", (1, 2))),
    "enlarging": (IMAGES, ResizeLayer((20, 31), "cubic", border="constant", value=2)),
    "shrinking": (IMAGES, ResizeLayer((4, 5, 7), "linear", antialias=True)),
    "lstm": (TOKENS, LSTMLayer(6, direction="bidirectional", peepholes=True, projection=3, return_state=True)),
    "clipped lstm": (TOKENS, LSTMLayer(6, cifg=True, cell_clip=0.2, cell=doubles((1, 6)), lengths=np.int32([5, 0, 2]))),
    "gru": ((3, 4, 4), GRULayer(5, direction="reverse", lengths=np.int32([1, 4, 3]), return_state=True)),
    "rnn": ((3, 4), RNNLayer(5, activation="relu")),
    "no steps": ((3, 0, 4), LSTMLayer(2, hidden=doubles((3, 2)), return_state=True)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_runs_natively(finalize, name):
    shape, layer = LAYERS[name]
    assert_native_and_precise(finalize, build(shape, layer, dtype="float64"), doubles(shape))


def test_recurrent_weights_may_be_inputs(finalize):
    arrays = [doubles(shape, seed) for seed, shape in enumerate([(4, 2, 3), (1, 15, 3), (1, 15), (1, 15, 5)])]
    operands = with_inputs(*arrays)
    assert_native_and_precise(finalize, SubStream(operands[0]) << NodeLayer(GRU(reset_first=True), *operands), *arrays)


@pytest.mark.parametrize("bad", [-1, 6])
def test_a_length_out_of_range_is_refused(finalize, bad):
    arrays = doubles(TOKENS), np.int32([1, bad, 1])
    stream, lengths = with_inputs(*arrays, weights=RandomWeights())
    with pytest.raises(GraphError, match=r"lstm.*length.* out of range"):
        finalize(stream << LSTMLayer(2, lengths=lengths, name="lstm"))(*arrays)


def test_the_plan_does_not_grow_with_the_sequence():
    networks = [build((1, steps, 4), LSTMLayer(8), dtype="float64").finalize() for steps in (2, 5000)]
    assert len(networks[0].workloads) == len(networks[1].workloads)


def test_a_resize_does_not_read_what_has_no_weight(finalize):
    x = np.array([[1, np.nan, 3, 5]])
    stream = build(x.shape, ResizeLayer((1, 7), "linear", coordinates="align_corners"), dtype="float64")
    assert_precise(finalize(stream)(x), np.array([[1, np.nan, np.nan, np.nan, 3, 4, 5]]))


@pytest.mark.parametrize(("shape", "kernel"), [((3, 4, 41, 23), (5, 5)), ((1, 4, 1, 2001), (1, 25))])
def test_large_patches_are_made_in_parts(monkeypatch, shape, kernel):
    stream = build(shape, ConvolutionLayer(2, kernel, 2, (0, 3, 0, 2), 2), dtype="float64")
    whole = stream.finalize().summary().working_bytes
    monkeypatch.setattr(patches, "_LARGEST_PATCHES", 3000)
    assert stream.finalize().summary().working_bytes < whole - 300_000
    assert_native_and_precise(Stream.finalize, stream, doubles(shape))


@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "sigmoid", "silu", "softplus", "sinh", "cosh", "tanh"]
)
def test_exponentials_are_right_to_the_last_bits(instruction_set, name):
    sizes = np.concatenate([np.geomspace(5e-324, 1e308, 9001), np.linspace(0, 3, 9001), np.linspace(3, 750, 9001)])
    x = np.concatenate([sizes, -sizes, [np.inf, -np.inf, np.nan]])
    with np.errstate(all="ignore"):
        expected = OPERATIONS[name].on_floats(x)
    actual = build(x.shape, Elementwise(apply(name, Operand(0))), dtype="float64").finalize(instruction_set)(x)
    np.testing.assert_allclose(actual, expected, rtol=1e-15, atol=1e-323 if name == "exp" else 1e-320, strict=True)


@pytest.mark.skipif(not HAS_OPENCL, reason="there is no OpenCL driver")
def test_a_device_without_doubles_leaves_products_to_the_processor():
    stream, backend = build(IMAGES, LAYERS["convolution"][1], dtype="float64"), OpenCLBackend("opencl")
    backend.limits = replace(backend.limits, doubles=False)
    executable = backend.compile(specialise(stream.finished_graph()))
    assert {str(function) for function in executable.functions} == {"CopyFunction", "DoublesOnCpu", "BeyondTheDevice"}
    assert_precise(executable([doubles(IMAGES)])[0], stream.finalize("reference")(doubles(IMAGES)))
