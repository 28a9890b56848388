"""Quantised networks that are written by hand."""

import numpy as np
import pytest
from quantization_support import codes
from support import build, floats, noise

import graphdsl
from graphdsl import *
from graphdsl.nodes import Elementwise, Pad

Q = QuantizationInfo


def start(shape, quantization, dtype="uint8"):
    return Stream(weights=RandomWeights(1)) << InputLayer(shape, dtype, quantization=quantization)


def ones(*shape):
    return {"weights": np.ones(shape, np.int8), "weight_quantization": Q(1)}


def test_every_layer_is_exported():
    assert set(graphdsl.layers.__all__) <= set(graphdsl.__all__)


@pytest.mark.parametrize(
    "kind", [lambda **k: ConvolutionLayer(1, 1, **k), lambda **k: DepthwiseConvolutionLayer(1, **k)]
)
def test_an_activation_keeps_its_own_quantisation(finalize, kind):
    stream = start((1, 1, 1, 1), Q(1)) << kind(**ones(1, 1, 1, 1), quantization=Q(0.5))
    network = finalize(stream << ActivationLayer("relu", quantization=Q(0.25)))
    assert network(np.full((1, 1, 1, 1), 2, np.uint8)).item() == 8
    assert network.outputs["output"].quantization == Q(0.25)


def test_each_group_gets_the_output_quantisation(finalize):
    stream = start((1, 4, 1, 1), Q(1)) << ConvolutionLayer(2, 1, groups=2, **ones(2, 2, 1, 1), quantization=Q(0.5))
    assert finalize(stream)(np.uint8([1, 2, 3, 0]).reshape(1, 4, 1, 1)).ravel().tolist() == [6, 6]


@pytest.mark.parametrize(("padding", "real"), [(-128, -126), (0, 2)])
def test_only_real_zeros_become_a_convolutions_padding(finalize, padding, real):
    stream = start((1, 1, 1, 1), Q(1, 128)) << PadLayer([(1, 0)], padding, axes=[3])
    stream << ConvolutionLayer(1, (1, 2), **ones(1, 1, 1, 2), quantization=Q(1, 128)) << DequantizationLayer()
    network = finalize(stream)
    assert network(np.full((1, 1, 1, 1), 130, np.uint8)).item() == real
    assert any(isinstance(node, Pad) for node in network.graph) == bool(padding)


def test_a_sum_weighs_each_operand_by_its_scale(finalize):
    stream = start((1,), Q(0.5))
    other = SubStream(stream) << InputLayer((1,), "uint8", quantization=Q(1))
    stream << EltwiseLayer(IdentityLayer(), other, "add", quantization=Q(1))
    assert finalize(stream)(np.uint8([10]), np.uint8([10])).item() == 15


def test_products_at_full_range_do_not_saturate(finalize):
    columns = ConstantLayer(np.tile(np.int8([127, -128]), (64, 1)), quantization=Q(1))
    network = finalize(start((1, 64), Q(1)) << MatMulLayer(IdentityLayer(), columns))
    np.testing.assert_array_equal(
        network(np.full((1, 64), 255, np.uint8)), np.int32([[2072640, -2088960]]), strict=True
    )


def test_quantising_rounds_ties_to_even_and_saturates(finalize):
    network = finalize(build((7,), QuantizationLayer(Q(2, 10))))
    assert network(floats([1, 3, -1, np.nan, np.inf, -np.inf, 1000])).tolist() == [10, 12, 10, 10, 255, 0, 255]


@pytest.mark.parametrize(("bias", "code"), [(np.int32([8, 8]), [5, 10]), ([2.0, 4.0], [5, 10]), (False, [3, 6])])
@pytest.mark.parametrize("weights", [[[1, 2], [3, 1]], [[0.5, 1.0], [3.0, 1.0]]])
def test_weights_and_bias_are_codes_or_real_values(finalize, weights, bias, code):
    layer = FullyConnectedLayer(
        2, weights=weights, bias=bias, weight_quantization=Q([0.5, 1], axis=0), quantization=Q(1)
    )
    assert finalize(start((1, 2), Q(0.5)) << layer)(np.uint8([[2, 5]]))[0].tolist() == code


def test_float_weights_find_their_own_scales(finalize):
    x, quantization = codes((1, 4, 5, 5)), Q(1 / 64, 128)
    layer = ConvolutionLayer(6, 3, name="conv", quantization=Q(1 / 16, 128))
    actual = finalize(start(x.shape, quantization) << layer << DequantizationLayer())(x)
    expected = build(x.shape, ConvolutionLayer(6, 3, name="conv")).finalize("reference")(quantization.dequantize(x))
    np.testing.assert_allclose(actual, expected, atol=1 / 16)


@pytest.mark.parametrize(("quantization", "expected"), [(None, [10, 20, 6]), (Q(1, 1), [6, 11, 4])])
def test_concatenation_requantises(finalize, quantization, expected):
    stream = start((1,), Q(0.5))
    other = SubStream(stream) << InputLayer((1,), "int8", quantization=Q(1, -5))
    stream << ConcatLayer(IdentityLayer(), other, [3.0], axis=0, quantization=quantization)
    assert finalize(stream)(np.uint8([10]), np.int8([5])).tolist() == expected


def test_float_matrix_product(finalize):
    x = noise((2, 3, 4))
    actual = finalize(build(x.shape, MatMulLayer(IdentityLayer(), PermuteLayer((0, 2, 1)))))(x)
    np.testing.assert_allclose(actual, x @ x.mT, atol=1e-5)


@pytest.mark.parametrize(("quantization", "stays"), [(Q(6 / 255), False), (Q(7 / 255), True), (Q(0.01, 1), True)])
def test_a_clamp_goes_only_if_it_changes_no_code(quantization, stays):
    network = (start((4,), quantization) << ActivationLayer("relu6")).finalize("reference")
    assert any(isinstance(node, Elementwise) for node in network.graph) == stays


@pytest.mark.parametrize(
    ("quantization", "layer", "message"),
    [
        (Q(1), FullyConnectedLayer(1, weights=np.int8([[1, 1]])), "need a QuantizationInfo as weight_quantization"),
        (Q(1), FullyConnectedLayer(1, weights=[[300, 1]], weight_quantization=Q(1)), "cannot hold 300"),
        (Q(1), FullyConnectedLayer(1, **ones(1, 2), bias=[1e12]), "bias does not fit"),
        (Q(1), FullyConnectedLayer(3, weight_quantization=Q([1, 2], axis=0)), "needs 3 scales"),
        (Q(1), FullyConnectedLayer(1, weights=[[np.nan, 1]]), "finite"),
        (Q([1, 2], axis=1), FullyConnectedLayer(3), "only weights may be quantised per axis"),
        (Q(1), BatchNormalizationLayer(), "floating-point"),
        (None, FullyConnectedLayer(1, weight_quantization=Q(1)), "add a QuantizationLayer"),
        (None, FullyConnectedLayer(1, quantization=Q(1)), "expected quantised data"),
        (None, ActivationLayer("relu", quantization=Q(1)), "expected quantised data"),
        (None, DequantizationLayer(), "expected quantised data"),
        (None, QuantizationLayer(0.5), "must be a QuantizationInfo"),
    ],
)
def test_mistakes_are_named(quantization, layer, message):
    stream = start((1, 2), quantization, "uint8" if quantization else "float32")
    with pytest.raises(GraphError, match=message):
        stream << layer
