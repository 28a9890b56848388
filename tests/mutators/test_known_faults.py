"""Mistakes that other optimisers have shipped, with answers worked out by hand."""

import numpy as np
import pytest
from mutator_support import by, start, values

from graphdsl import *
from graphdsl.nodes import Elementwise, Operand
from graphdsl.testing import assert_close, assert_matches_reference

X, RELU = IdentityLayer(), ActivationLayer("relu")
ONE = np.ones((1, 1, 1, 1))
UNIT_CONVOLUTIONS = [ConvolutionLayer(1, 1, weights=ONE), DepthwiseConvolutionLayer(1, weights=ONE)]


def norm(mean=0, variance=1, epsilon=0, **affine):
    return BatchNormalizationLayer(epsilon, mean=[mean], variance=[variance], **{k: [v] for k, v in affine.items()})


def row(*numbers):
    return np.array(numbers, np.float32).reshape(1, 1, 1, -1)


@pytest.fixture(params=[None, []], ids=["optimised", "as written"])
def check(request, target):
    def check(x, layers, *expected, **options):
        x.flags.writeable = False
        network = (start(x.shape, x.dtype, **options) << layers).finalize(target, mutators=request.param)
        for _ in range(2):
            for actual, wanted in zip(network.run({"input": x}).values(), expected, strict=True):
                assert_close(actual, wanted)
        return network

    return check


def test_zero_padding_counts_in_a_max_pool(check):
    check(row(-1, -2, -3, -4), PadLayer([(1, 1)], axes=(3,)) << PoolingLayer("max", (1, 2), (1, 2)), row(0, -2, 0))


def test_a_full_size_constant_is_no_bias(check):
    weights = np.reshape([1, 1, 1, -1, 2, 0, 0, 2], (4, 2, 1, 1))
    x = np.arange(1, 9, dtype=np.float32).reshape(1, 4, 1, 2)
    expected = np.float32([14, 26, 28, 38, 60, 72, 84, 96]).reshape(x.shape)
    check(x, ConvolutionLayer(4, 1, groups=2, weights=weights) << by(10 * x, "add"), expected)


def test_a_full_size_constant_follows_groups_of_an_odd_width(target):
    stream = start((1, 34, 5, 7)) << ConvolutionLayer(34, 1, groups=2) << by(values(1, 34, 5, 7), "add")
    assert_matches_reference(stream, target)


def test_a_scale_folds_into_the_right_axis_of_a_square_weight(check):
    layers = FullyConnectedLayer(2, weights=[[1, 3], [2, 4]]) << by([1, 1], "add") << by([10, 100], "mul")
    check(np.float32([[1, 2]]), layers, [[80, 1100]])


def test_a_clip_from_zero_keeps_its_upper_bound(check):
    product = FullyConnectedLayer(3, weights=[[1, 1], [4, 4], [-3, -3]])
    check(np.float32([[1, 2]]), product << by([0.5, 0, 1], "add") << ActivationLayer("relu6"), [[3.5, 6, 0]])


@pytest.mark.parametrize(
    ("producer", "expected"),
    [
        (PoolingLayer("max", (1, 2), (1, 2)), (-2, 6)),
        (PoolingLayer("avg", (1, 2), (1, 2)), (-3, 4)),
        (ConvolutionLayer(1, (1, 2), (1, 2), weights=row(1, 1)), (-6, 8)),
    ],
)
def test_the_value_before_an_activation_has_a_second_reader(check, producer, expected):
    check(row(-4, -2, 1, 3), producer << by(RELU, "add"), row(*expected))


def test_two_casts_do_not_cancel(check):
    casts = [Elementwise(Operand(0), dtype=dtype) for dtype in ("int32", "float32")]
    check(row(-1.7, -0.2, 0.9, 2.5), casts, row(-1, 0, 0, 2))


def test_outputs_outlive_the_nodes_that_they_hang_on(check):
    normalised = ConvolutionLayer(1, 1, weights=2 * ONE) << norm(2, 3, 1, weights=3, bias=1)
    last = RELU << OutputLayer(name="last")
    assert list(check(row(-1, 0, 1, 2), normalised << last, row(0, 0, 1, 4)).outputs) == ["last"]
    check(row(-1, 0, 1, 2), normalised << OutputLayer() << last, row(-5, -2, 1, 4), row(0, 0, 1, 4))


def test_a_first_layer_leaves_the_input_alone(check):
    check(row(-2, 0, 2, 4), norm(2, 3, 1, weights=3, bias=1), row(-5, -2, 1, 4))


@pytest.mark.parametrize("convolution", UNIT_CONVOLUTIONS)
def test_batch_norm_does_not_fold_across_an_activation(check, convolution):
    check(row(-1, 2), convolution << RELU << norm(bias=1), row(1, 3))


@pytest.mark.parametrize("convolution", UNIT_CONVOLUTIONS)
def test_batch_norm_needs_no_gamma_or_beta(check, convolution):
    check(row(2), convolution << norm(mean=1), row(1))


def test_a_second_operand_with_a_later_reader_is_not_overwritten(check):
    check(row(1, 2), ActivationLayer("abs") << by(EltwiseLayer([10, 10], X, "add"), "mul"), row(11, 24))


def test_a_fusion_keeps_reading_the_same_output_of_a_split(check):
    second_channel = LambdaLayer(lambda x: (x << SplitLayer(2, axis=1)).outputs()[1])
    check(row(1, 5).reshape(1, 2, 1, 1), second_channel << UNIT_CONVOLUTIONS[0] << norm(), row(5))


def test_a_change_of_quantisation_survives(check):
    finer = QuantizationInfo(0.25)
    layers = [by(1, "mul"), by(0, "max", quantization=finer)]
    network = check(np.uint8([4]), layers, [8], quantization=QuantizationInfo(0.5))
    assert network.outputs["output"].quantization == finer


def test_a_tensor_is_concatenated_with_itself_and_into_two_places(check):
    check(row(1), RELU << ConcatLayer(X, X), row(1, 1).reshape(1, 2, 1, 1))
    both = EltwiseLayer(ConcatLayer(X, row(2), axis=3), ConcatLayer(row(30), X, axis=3), "add")
    check(row(1), RELU << both, row(31, 3))


def test_concatenation_on_the_batch_axis(check):
    check(row(1), ConcatLayer(RELU, by(2, "mul"), axis=0), row(1, 2).reshape(2, 1, 1, 1))


def test_folding_leaves_shared_weights_alone(check):
    shared = UNIT_CONVOLUTIONS[0]
    check(row(1), ConcatLayer(shared << norm(weights=2), shared, axis=3), row(2, 1))
    check(row(1), shared << norm(weights=2) << shared, row(2))


def test_a_scale_broadcasts_over_the_batch(check):
    scale = np.float32([1, 2, 3]).reshape(3, 1, 1)
    x = np.ones((2, 3, 4, 4), np.float32)
    check(x, by(scale, "mul") << by(scale, "add"), 2 * scale * x)
