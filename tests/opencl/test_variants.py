"""Any variant that a tuner might pick gives the right answer, at sizes that leave every kind of remainder."""

import math

import numpy as np
import pytest
from opencl_support import Forcing, check, kernels_of
from support import assert_like_reference, build, noise
from test_quantized_operators import codes, convolution, elementwise, scale, x0, x1

from graphdsl import *
from graphdsl.backends.opencl import OpenCLBackend
from graphdsl.backends.opencl.tiles import Tile
from graphdsl.backends.opencl.warpgroups import WarpgroupTile

CHANNELS_FIRST = PermuteLayer((0, 3, 1, 2))


def gated(stream):
    gate = SubStream(stream) << PoolingLayer("avg")
    return stream << EltwiseLayer(IdentityLayer(), gate, "mul")


CONVOLUTIONS = {
    "residual": build(
        (2, 40, 9, 7),
        EltwiseLayer(ConvolutionLayer(40, 3, padding=1, method="gemm", name="a"), IdentityLayer(), "add"),
        ActivationLayer("relu"),
    ),
    "ragged": build((1, 9, 11, 10), ConvolutionLayer(39, (3, 2), stride=2, padding=(1, 2, 0, 1), groups=3, name="a")),
    "blocks": build((1, 96, 5, 6), ConvolutionLayer(16, 2, dilation=2, bias=False, name="a")),
    "prologue": build((3, 5, 5, 72), CHANNELS_FIRST, LambdaLayer(gated), ConvolutionLayer(100, 1, name="a")),
}

# Shapes that both the tensor cores and the portable kernel can take.
TILES = {
    "registers": Tile(rows=4, vectors=2, down=8, across=4, steps=2, stages=0, slices=1, splits=1),
    "sliced": Tile(rows=2, vectors=1, down=8, across=8, steps=1, stages=0, slices=4, splits=2),
    "staged": Tile(rows=4, vectors=2, down=16, across=8, steps=1, stages=3, slices=1, splits=1),
    "staged-sliced": Tile(rows=2, vectors=1, down=8, across=8, steps=2, stages=2, slices=2, splits=3),
}


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution_tiles(case, tile, precision, tiling):
    network = check(CONVOLUTIONS[case], precision=precision, tuner=tiling(TILES[tile]))
    assert TILES[tile] in [compiled.variant for compiled in kernels_of(network)]


@pytest.mark.parametrize("tile", [(1, 1, 2, 1), (2, 3, 3, 2), (3, 6, 4, 1), (2, 8, 4, 1), (4, 2, 5, 4)], ids=str)
@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ((2, 40, 19, 7), EltwiseLayer(ConvolutionLayer(40, 3, padding=1, name="a"), IdentityLayer(), "add")),
        ((1, 144, 11, 10), ConvolutionLayer(39, (3, 2), stride=2, padding=(1, 2, 0, 1), groups=3, name="a")),
        ((1, 776, 20, 13), ConvolutionLayer(296, 1, name="a") << ActivationLayer("gelu")),
    ],
    ids=["residual", "ragged", "deep"],
)
def test_tiles_of_warpgroups(shape, layer, tile, tiling):
    if not OpenCLBackend("opencl").limits.hopper:
        pytest.skip("the device is no Hopper")
    network = check(build(shape, layer), precision="float16", tuner=tiling(WarpgroupTile(*tile)))
    assert [type(compiled.variant) for compiled in kernels_of(network, "convolution")] == [WarpgroupTile]


# Patches that are read by the fragment, by the word and by the byte.
ON_CODES = {
    "fragments": (32, elementwise(x0 + x1, "uint8", convolution("uint8", 32, 32, 3, 32, padding=1), IdentityLayer())),
    "words": (12, convolution("uint8", 6, 12, 2, 32, ("uint8", 0), stride=2, padding=1)),
    "bytes": (10, convolution("uint8", 6, 5, 3, padding=1, groups=2)),
}


def check_codes(channels, *layers, **options):
    x = codes((1, 5, 4, channels), "uint8")
    stream = Stream() << InputLayer(x.shape, x.dtype, quantization=scale(0.5, x.dtype, 5)) << [CHANNELS_FIRST, *layers]
    network = stream.finalize("opencl", **options)
    assert_like_reference(network, stream, x)
    return kernels_of(network)


@pytest.mark.parametrize("tile", TILES)
@pytest.mark.parametrize("case", ON_CODES)
def test_convolutions_of_codes(case, tile, tiling):
    kernels = check_codes(*ON_CODES[case], tuner=tiling(TILES[tile]))
    assert kernels[0].variant == TILES[tile]


def test_windows_and_tables_on_codes():
    depthwise = convolution("uint8", 6, 1, 3, step=2, padding=1, groups=6)
    layers = depthwise, PoolingLayer("max", 2, padding=1), ActivationLayer("tanh")
    kernels = check_codes(6, *layers, tuner=Forcing("sliding", rows=2, columns=4))
    assert [compiled.kernel.file for compiled in kernels[:3]] == ["sliding", "sliding", "elementwise"]


@pytest.mark.parametrize(("shape", "filters", "padding"), [((2, 64, 9, 14), 12, 1), ((1, 5, 7, 6), 3, (2, 0, 0, 3))])
def test_winograd(shape, filters, padding):
    convolution = ConvolutionLayer(filters, 3, padding=padding, method="winograd", name="a")
    network = check(build(shape, convolution, ActivationLayer("silu")))
    assert len(kernels_of(network, "winograd")) == 2


@pytest.mark.parametrize(
    ("channels", "hidden", "filters", "precision"), [(70, 6, 531, "float32"), (8, 64, 8, "float16")]
)
def test_bottleneck(channels, hidden, filters, precision):
    squeeze = ConvolutionLayer(hidden, 1, name="a") << ActivationLayer("silu")
    excite = ConvolutionLayer(filters, 1, bias=False, name="b") << ActivationLayer("sigmoid")
    tuner = Forcing("bottleneck", group_size=128)
    network = check(build((1, channels, 1, 1), squeeze, excite), precision=precision, style="local", tuner=tuner)
    assert [compiled.kernel.file for compiled in kernels_of(network)] == ["bottleneck"]


@pytest.mark.parametrize("style", ["local", "registers"])
def test_a_style_decides_whether_convolutions_use_local_memory(style):
    network = check(CONVOLUTIONS["residual"], style=style)
    (compiled,) = kernels_of(network, "convolution")
    assert {bool(tile.stages or tile.slices > 1) for tile in compiled.kernel.variants} == {style == "local"}


@pytest.mark.parametrize(("rows", "columns", "precision"), [(1, 4, "float32"), (4, 2, "float16")])
@pytest.mark.parametrize(
    "layer",
    [
        ConvolutionLayer(8, 5, stride=2, padding=2, groups=8, name="a") << ActivationLayer("silu"),
        PoolingLayer("max", 3, stride=2, padding=1),
        PoolingLayer("avg", 3, padding=1),
    ],
    ids=["depthwise", "max", "avg"],
)
def test_sliding_patches(layer, rows, columns, precision):
    tuner = Forcing("sliding", rows=rows, columns=columns)
    check(build((2, 8, 13, 9), layer), precision=precision, tuner=tuner)


@pytest.mark.parametrize(("across", "slices"), [(4, 32), (1, 256), (8, 1)])
@pytest.mark.parametrize(
    "layer", [SoftmaxLayer(axis=1), SoftmaxLayer(), PoolingLayer("max")], ids=["strided", "contiguous", "reduce"]
)
def test_teams_on_lines(layer, across, slices):
    check(build((3, 70, 1, 36), layer), tuner=Forcing("lines", across=across, slices=slices))


@pytest.mark.parametrize(
    ("across", "slices", "length", "precision"),
    [(4, 32, 328, "float16"), (2, 128, 650, "float32"), (8, 4, 72, "float32"), (1, 8, 67, "float16")],
)
@pytest.mark.parametrize(
    "layer",
    [SoftmaxLayer(), LayerNormalizationLayer(name="a"), ReductionLayer("max", -1) << ActivationLayer("tanh")],
    ids=["softmax", "normalize", "reduce"],
)
def test_vectors_along_lines(layer, across, slices, length, precision):
    network = check(
        build((7, length), layer), precision=precision, tuner=Forcing("lines", across=across, slices=slices)
    )
    (compiled,) = kernels_of(network, "lines")
    assert compiled.kernel.definitions["LENGTHWISE"]
    assert compiled.variant.lanes == min(length & -length, 4)


def test_gelu_keeps_its_digits_in_the_tail():
    x = np.linspace(-8, 8, 4096, dtype=np.float32)
    expected = [value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()]
    np.testing.assert_allclose(build(x.shape, ActivationLayer("gelu")).finalize("opencl")(x), expected, rtol=2e-5)


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize(
    "layer",
    [
        ActivationLayer("relu6"),
        PoolingLayer("max", 2),
        PoolingLayer("max"),
        ConvolutionLayer(8, 1, name="a") << ActivationLayer("relu"),
    ],
    ids=["clamp", "pool", "reduce", "epilogue"],
)
def test_nan_propagates(layer, precision):
    x = noise((1, 8, 4, 4))
    x[0, np.arange(4), np.arange(4), np.arange(4)] = np.nan
    check(build(x.shape, layer), x, precision=precision)


@pytest.mark.parametrize(
    ("kind", "dtype", "precision", "staged"),
    [("mean", "float32", "float32", True), ("mean", "float32", "float16", False), ("max", "int32", "float32", True)],
)
def test_a_few_long_lines_are_reduced_in_stages(kind, dtype, precision, staged):
    x = (50 + 9 * noise((2, 2**18 + 64))).astype(dtype)
    network = check(Stream() << InputLayer(x.shape, dtype) << ReductionLayer(kind, 1), x, precision)
    assert (len(kernels_of(network)) > 1) == staged
