"""Each kernel against the reference, at sizes around every edge of its tiles, on every instruction set."""

import itertools
from importlib import import_module

import numpy as np
import pytest
from support import assert_like_reference, build, noise, steps_of

from graphdsl import *
from graphdsl.backends.cpu import winograd
from graphdsl.nodes import GridSample, Normalize, Reduce, Resize

relu, same = ActivationLayer("relu"), IdentityLayer()
from_channels_last = PermuteLayer((0, 3, 1, 2))


@pytest.fixture
def lanes(instruction_set):
    return import_module(f"graphdsl.cython_kernels.{instruction_set}").lanes


@pytest.fixture
def check(instruction_set):
    def check(function, shape, *layers):
        stream = build(shape, *layers)
        network = stream.finalize(instruction_set, threads=3)
        steps = steps_of(network)
        assert function in steps
        assert "ReferenceFunction" not in steps
        assert_like_reference(network, stream)

    return check


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)} - {0})


def beside_another(layer, axis=1):
    """Makes the layer write between values that are finished already, where a stray store would show."""
    return ConcatLayer(ActivationLayer("abs") << layer, layer, axis=axis) << relu


def test_every_tile_size(check, lanes):
    for pixels, vectors in itertools.product([*range(1, 10), 17], range(1, 5)):
        check("DirectFunction", (1, 7, 1, pixels), ConvolutionLayer(vectors * lanes - pixels % 3, 1))


def test_filters_around_each_vector(check, lanes):
    for filters in around(*range(lanes, 6 * lanes, lanes)):
        residual = EltwiseLayer(ConvolutionLayer(filters, 3, padding=1, method="direct"), same, "add") << relu
        check("DirectFunction", (2, filters, 3, 5), relu, beside_another(residual))


@pytest.mark.parametrize(
    ("channels", "kernel"), [(n, 1) for n in (1, 2, 3, 4, 5, 9, 385, 3073, 6200)] + [(300, 3), (1700, 2)]
)
def test_depth_around_steps_and_blocks(check, channels, kernel):
    layer = ConvolutionLayer(64, kernel, padding="same", method="direct")
    check("DirectFunction", (1, 3, 4, channels), from_channels_last, layer, ActivationLayer("tanh"))


def test_many_blocks_of_pixels(check):
    check("DirectFunction", (3, 12, 37, 29), ConvolutionLayer(40, 3, 2, 1), ActivationLayer("silu"))


@pytest.mark.parametrize("layout", ["planar", "interleaved"])
def test_staged_first_layers(check, layout):
    for channels, (kernel, stride, padding) in itertools.product(
        (1, 3, 8), [(3, 2, 1), (7, 2, 3), (4, 4, 0), ((1, 5), 1, (2, 0, 0, 3)), (1, 1, 0)]
    ):
        layer = ConvolutionLayer(20, kernel, stride, padding, method="direct")
        if layout == "planar":
            check("DirectFunction", (2, channels, 45, 38), layer)
        else:
            check("DirectFunction", (2, 45, 38, channels), from_channels_last, layer)


def test_prologues(check, lanes):
    for channels in (*around(lanes), 2047, 2049):
        gate = EltwiseLayer(same, PoolingLayer("avg"), "mul")
        check("DirectFunction", (3, channels, 3, 5), gate, BatchNormalizationLayer(), relu, ConvolutionLayer(29, 1))


@pytest.mark.parametrize("method", ["direct", "winograd"])
def test_groups(check, lanes, monkeypatch, method):
    monkeypatch.setattr(winograd, "_TILES", [(2, 2)])
    function = "DirectFunction" if method == "direct" else "WinogradFunction 2x2"
    for groups, width, filters in (8, 2, 2), (6, 3, 1), (2, lanes + 1, 5 * lanes + 1), (5, lanes, 3):
        check(function, (1, groups * width, 5, 4), ConvolutionLayer(groups * filters, 3, groups=groups, method=method))


@pytest.mark.skipif("avx512" not in available_targets(), reason="only AVX-512 has the paired tile")
def test_paired_tiles():
    for pixels, filters in itertools.product([*range(1, 10), 17], (1, 7, 8, 9, 16, 17, 24)):
        layer = ConvolutionLayer(filters, 1)
        residual = EltwiseLayer(layer, ActivationLayer("abs") << layer, "add") << relu << ActivationLayer("tanh")
        stream = build((2, (16, 18, 1024)[pixels % 3], 1, pixels), beside_another(residual))
        network = stream.finalize("avx512")
        assert steps_of(network).count("PairedFunction") == 4
        assert_like_reference(network, stream)


@pytest.mark.parametrize("padding", [0, 3, (2, 0, 3, 5)])
def test_a_wide_first_layer_goes_through_winograd_unless_told_not_to(instruction_set, padding):
    for method, expected in (None, 1), ("direct", 0):
        stream = build((2, 3, 51, 62), ConvolutionLayer(64, 7, 2, padding, method=method), relu)
        network = stream.finalize(instruction_set)
        assert sum("Winograd" in step for step in steps_of(network)) == expected
        assert_like_reference(network, stream)


def test_taps_in_the_padding(check):
    for dilation in 2, 5, 12:
        check("DirectFunction", (2, 12, 9, 20), ConvolutionLayer(70, 3, padding=dilation, dilation=dilation), relu)


@pytest.mark.parametrize(("m", "n"), winograd._TILES)
def test_winograd(check, lanes, monkeypatch, m, n):
    monkeypatch.setattr(winograd, "_TILES", [(m, n)])
    function = f"WinogradFunction {m}x{n}"
    for size, channels in zip(around(m, n, 2 * n, 5 * n), itertools.cycle([lanes, lanes + 1, 5 * lanes - 1])):
        residual = EltwiseLayer(ConvolutionLayer(channels, 3, padding=1, method="winograd"), same, "add")
        check(function, (2, channels, size, 7), relu, beside_another(residual << relu))
        unpadded = ConvolutionLayer(3, 3, padding=(0, 3, 0, 0), method="winograd")
        check(function, (1, channels, 5, size), unpadded, ActivationLayer("silu"))
    check(function, (2, 64, 50, 41), ConvolutionLayer(70, 3, method="winograd"))


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1), (2, 2), ((1, 4), (3, 1))])
def test_channelwise_windows(check, lanes, kernel, stride):
    for channels, width in zip(around(lanes, 2 * lanes), (71, 6, 7, 8, 1, 58), strict=True):
        shape = (2, channels, width % 5 + 1 if width < 20 else 13, width)
        check("DepthwiseFunction", shape, beside_another(DepthwiseConvolutionLayer(kernel, stride, "same") << relu))
        for kind in "max", "avg":
            check("PoolFunction", (*shape[:2], 8, width), beside_another(PoolingLayer(kind, kernel, stride, "same")))


def test_elementwise(check, lanes):
    for columns in around(lanes, 3 * lanes, 2048, 4096):
        scaled = EltwiseLayer(same, noise(columns), "mul") << EltwiseLayer(same, noise((2, 1, 1)), "add")
        check("ElementwiseFunction", (2, 5, columns), beside_another(scaled << ActivationLayer("elu"), axis=2))


def test_copies(check, lanes):
    for rows, columns in itertools.product([2, *around(lanes), 70], repeat=2):
        check("CopyFunction", (3, rows, columns), PermuteLayer((0, 2, 1)))
        check("CopyFunction", (rows, columns + 1), SliceLayer([1], [None], [1]))


@pytest.mark.parametrize("kind", ["sum", "mean", "max", "min"])
def test_reductions(check, lanes, kind):
    for length, axis in itertools.product([*around(lanes, 4 * lanes, 256), 256 * lanes + 19], (1, 2)):
        shape = (2, length, lanes + 1) if axis == 1 else (2, 3, length)
        check("ReduceFunction", shape, Reduce(kind, (axis,)))


def test_long_sums_stay_accurate(instruction_set):
    for shape in (1, 2_000_000), (1, 2_000_000, 2):
        network = build(shape, Reduce("mean", (1,))).finalize(instruction_set)
        np.testing.assert_allclose(network(np.full(shape, 0.1, np.float32)), 0.1, rtol=1e-5)


def test_rows(check, lanes):
    for length in around(lanes, 5 * lanes, 600):
        check("RowwiseFunction", (2, 3, length), SoftmaxLayer())
        check("RowwiseFunction", (2, 3, length), EltwiseLayer(same, 1e4, "add"), Normalize(), relu)


def test_resampling(check, lanes):
    for length, axis in itertools.product(around(lanes, 2 * lanes), (0, 1)):
        check("ResampleFunction", (length, length), Resize(lanes + 2, "linear", axes=(axis,)))


@pytest.mark.parametrize("function", ["exp", "sigmoid", "tanh", "erf", "silu", "gelu", "softplus", "elu"])
def test_functions_are_accurate_in_relative_terms_over_the_whole_range(instruction_set, function):
    magnitudes = np.concatenate([np.geomspace(1e-30, 3e38, 3000), np.linspace(0, 110, 3000)])
    x = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    stream = build(x.shape, ActivationLayer(function))
    np.testing.assert_allclose(
        stream.finalize(instruction_set)(x), stream.finalize("reference")(x), rtol=3e-5, atol=1e-36
    )


@pytest.mark.parametrize("bias", [None, False])
def test_a_filter_bank_writes_its_planes_directly(check, bias):
    check("MatMulFunction", (2, 1, 1, 301), ConvolutionLayer(33, (1, 10), (1, 5), (0, 3, 0, 7), bias=bias))
    check("MatMulFunction", (1, 1, 9, 11), ConvolutionLayer(40, (3, 5), 2, 2, dilation=2, bias=bias))


@pytest.mark.parametrize("taps", [2, 16, 17, 31, 64])
def test_long_depthwise_kernels_on_planes(check, taps):
    check("DepthwiseFunction", (1, 17, 1, 1283), DepthwiseConvolutionLayer((1, taps), padding=(0, taps // 2)))


@pytest.mark.parametrize("spread", [1.2, 0.001])
def test_sampling_an_image_beyond_the_cache(instruction_set, spread):
    """Points that are scattered and points that lie together are prefetched in two ways."""
    stream = build((1, 3, 301, 307), NodeLayer(GridSample(), IdentityLayer(), InputLayer((1, 7, 9, 2))))
    assert_like_reference(
        stream.finalize(instruction_set), stream, noise((1, 3, 301, 307)), noise((1, 7, 9, 2)) * spread
    )
