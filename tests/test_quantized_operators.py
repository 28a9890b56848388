"""Quantised operators give the same codes on every target."""

from dataclasses import replace

import numpy as np
import pytest
from support import assert_close

from graphdsl import *
from graphdsl.cython_kernels.features import modules
from graphdsl.nodes import (
    Constant,
    Convolution,
    Elementwise,
    FullyConnected,
    MatMul,
    Operand,
    Pool,
    Reduce,
    Resize,
    Softmax,
    apply,
)

same = IdentityLayer()


def codes(shape, dtype, seed=0):
    """Over the whole range, with many at its ends."""
    limits = np.iinfo(dtype)
    return (
        np.random.default_rng(seed)
        .integers(limits.min - 60, limits.max + 60, shape)
        .clip(limits.min, limits.max)
        .astype(dtype)
    )


def scale(step, dtype, offset=0):
    return QuantizationInfo(step, int(np.iinfo(dtype).min) + 128 + offset)


def weighted(node, shape, dtype="int8", zero_point=0, bias_range=2000):
    """Scales are powers of two, so that many sums fall on ties."""
    scales = QuantizationInfo([2.0 ** -(5 + index % 3) for index in range(shape[0])], zero_point, axis=0)
    weights = Constant(codes(shape, dtype, 1), scales)
    bias = Constant(np.random.default_rng(2).integers(-bias_range, bias_range, shape[0], np.int32))
    return LambdaLayer(lambda s: s.add(replace(node), s.tail, s.graph.add(weights), s.graph.add(bias)))


def convolution(dtype, filters, channels, kernel, step=8, weights=(), **options):
    node = Convolution(quantization=scale(step, dtype, -3), **options)
    return weighted(node, (filters, channels, kernel, kernel), *weights)


def elementwise(program, dtype, *operands):
    return NodeLayer(Elementwise(program, dtype=dtype, quantization=scale(0.7, dtype, 9)), *operands)


x0, x1 = Operand(0), Operand(1)
IMAGES = (2, 20, 9, 10)
CASES = {
    "pointwise": lambda t: (IMAGES, convolution(t, 70, 20, 1)),
    "padded": lambda t: (IMAGES, convolution(t, 17, 20, 3, padding=(1, 2, 0, 1))),
    "odd channels": lambda t: ((1, 19, 6, 7), convolution(t, 33, 19, 3, stride=2, padding=1, dilation=2)),
    "strided pointwise": lambda t: ((1, 18, 7, 7), convolution(t, 5, 18, 1, stride=2)),
    "stem": lambda t: ((2, 3, 21, 37), convolution(t, 24, 3, 7, stride=2, padding=3)),
    "one channel": lambda t: ((1, 1, 9, 20), convolution(t, 4, 1, 3, step=1, padding=1)),
    "deep": lambda t: ((1, 1700, 3, 3), convolution(t, 64, 1700, 2, step=64)),
    "groups": lambda t: ((1, 34, 5, 5), convolution(t, 34, 17, 3, padding=1, groups=2)),
    "narrow groups": lambda t: ((1, 32, 5, 5), convolution(t, 32, 4, 3, padding=1, groups=8)),
    "unsigned weights": lambda t: (IMAGES, convolution(t, 9, 20, 3, step=32, weights=("uint8", 100), padding=1)),
    "int32 sums": lambda t: (IMAGES, weighted(Convolution(padding=1), (18, 20, 3, 3))),
    "depthwise": lambda t: (IMAGES, convolution(t, 20, 1, 3, step=2, padding=1, groups=20)),
    "wide depthwise": lambda t: ((1, 20, 7, 61), convolution(t, 20, 1, 3, step=2, stride=2, padding=1, groups=20)),
    "thin depthwise": lambda t: ((1, 3, 9, 9), convolution(t, 3, 1, 5, stride=2, padding=2, groups=3)),
    "huge bias": lambda t: (IMAGES, convolution(t, 20, 1, 3, step=2**16, weights=("int8", 0, 2**30), groups=20)),
    "sums beyond int32": lambda t: ((4, 140_000), weighted(FullyConnected(scale(2048, t)), (5, 140_000))),
    "long depthwise": lambda t: ((1, 3, 20, 21), convolution(t, 3, 1, 17, step=16, groups=3)),
    "depth multiplier": lambda t: (IMAGES, convolution(t, 40, 1, 3, step=2, groups=20)),
    "fully connected": lambda t: ((3, 50), weighted(FullyConnected(scale(16, t)), (21, 50))),
    "residual": lambda t: (IMAGES, elementwise(x0 + x1, t, convolution(t, 20, 20, 1, step=4), same)),
    "clamped sum": lambda t: (IMAGES, elementwise(apply("clamp", x0 + x1, 0, 6), t, same, convolution(t, 20, 20, 1))),
    "multiply": lambda t: (IMAGES, elementwise(x0 * x1 * 0.01, t, same, PoolingLayer("avg"))),
    "divide": lambda t: (IMAGES, elementwise(x0 / x1, t, same, SliceLayer([-1], [None], [1], [-1]))),
    "relu": lambda t: (IMAGES, ActivationLayer("relu")),
    "table": lambda t: (IMAGES, elementwise(apply("silu", x0), t, same)),
    "table of floats": lambda t: (IMAGES, Elementwise(apply("exp", x0), dtype="float32")),
    "dequantise": lambda t: (IMAGES, Elementwise(x0, dtype="float32")),
    "max pool": lambda t: (IMAGES, Pool("max", 3, 2, 1)),
    "rescaled max pool": lambda t: (IMAGES, Pool("max", 2, 2, quantization=scale(1, t))),
    "average pool": lambda t: (IMAGES, Pool("avg", 2, 2, ceil_mode=True)),
    "padded average": lambda t: (IMAGES, Pool("avg", 3, 1, 1, quantization=scale(0.2, t))),
    "mean": lambda t: (IMAGES, Reduce("mean", (2, 3), quantization=scale(0.05, t))),
    "softmax": lambda t: ((50, 37), Softmax()),
    "resize": lambda t: (IMAGES, Resize((20, 23), "linear")),
    "concat and pad": lambda t: (IMAGES, ConcatLayer(same, Pool("max", 3, 1, 1)), PadLayer([(1, 2)], 3, axes=[2])),
}  # fmt: skip


def stream_of(case, dtype):
    shape, *layers = CASES[case](dtype)
    return Stream() << InputLayer(shape, dtype, quantization=scale(0.5, dtype, 5)) << layers, codes(shape, dtype)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("case", CASES)
def test_codes_are_identical(finalize_quantized, case, dtype):
    stream, x = stream_of(case, dtype)
    expected = stream.finalize("reference", mutators=[])(x)
    assert len(np.unique(expected)) > 8
    np.testing.assert_array_equal(finalize_quantized(stream)(x), expected, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 64, 7, 7), {"padding": 1}),
        ((3, 24, 14, 9), {"padding": 1}),
        ((2, 72, 29, 31), {"padding": (1, 0, 0, 1), "stride": 2}),
        ((1, 520, 6, 13), {"padding": 2, "dilation": 2}),
        ((1, 8, 40, 60), {"padding": 1}),
    ],
)
@pytest.mark.parametrize("target", modules())
def test_padding_that_adds_nothing_may_be_left_out(target, shape, options, dtype):
    """With a zero point of 0, the CPU takes the pixels along each edge together, out of their order."""
    first, second = (convolution(dtype, shape[1], shape[1], 3, step=step, **options) for step in (64, 96))
    stream = Stream() << InputLayer(shape, dtype, quantization=QuantizationInfo(0.5))
    stream << EltwiseLayer(first, second, "add", quantization=scale(100, dtype))
    expected = stream.finalize("reference", mutators=[])(codes(shape, dtype))
    assert len(np.unique(expected)) > 8
    np.testing.assert_array_equal(stream.finalize(target)(codes(shape, dtype)), expected, strict=True)


@pytest.mark.parametrize("case", CASES)
def test_the_cpu_has_kernels(case):
    assert [str(support) for support in stream_of(case, "uint8")[0].validate("cpu") if not support] == []


def test_products_at_full_range_do_not_saturate(finalize_quantized):
    weights = Constant(np.int8([[127, -128]] * 64), QuantizationInfo(1))
    stream = Stream() << InputLayer((1, 64), "uint8", quantization=QuantizationInfo(1))
    stream.add(MatMul(), stream.tail, stream.graph.add(weights))
    assert_close(finalize_quantized(stream)(np.full((1, 64), 255, np.uint8)), np.int32([[2072640, -2088960]]))


def test_quantising_rounds_ties_to_even_and_takes_nan_to_the_zero_point(finalize_quantized):
    stream = Stream() << InputLayer((63,)) << Elementwise(x0, dtype="int8", quantization=QuantizationInfo(0.5, 3))
    x = np.resize(np.float32([0.25, 0.75, -0.25, -1.25, np.nan, np.inf, -np.inf]), 63)
    assert_close(finalize_quantized(stream)(x), np.resize(np.int8([3, 5, 3, 1, 3, 127, -128]), 63))
