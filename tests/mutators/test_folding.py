"""Batch normalisation, scales, shifts and padding, folded into weights."""

import numpy as np
import pytest
from mutator_support import by, kinds, start, values

from graphdsl import *
from graphdsl.mutators.batch_norm import fold_batch_norm, lower_batch_norm
from graphdsl.mutators.padding import fold_padding
from graphdsl.mutators.scales import fold_scale_after, fold_scale_before
from graphdsl.nodes import BatchNormalization, Convolution, Elementwise, FullyConnected
from graphdsl.testing import assert_does_not_fire, assert_fires, assert_matches_reference, operators

LINEAR = {
    "plain": ConvolutionLayer(6, 3),
    "no bias": ConvolutionLayer(6, 1, bias=False),
    "grouped": ConvolutionLayer(6, (1, 2), groups=2),
    "depthwise": DepthwiseConvolutionLayer(3, stride=2),
    "multiplier": DepthwiseConvolutionLayer(1, multiplier=2, bias=False),
}
linear = pytest.mark.parametrize("layer", LINEAR.values(), ids=LINEAR)


@linear
def test_batch_norm_folds_into_a_convolution(layer):
    assert kinds(assert_fires(fold_batch_norm, start() << layer << BatchNormalizationLayer(), times=1)) == [Convolution]


def test_batch_norm_folds_into_a_fully_connected_node_on_its_last_axis_only():
    layers = FullyConnectedLayer(4) << BatchNormalizationLayer()
    assert kinds(assert_fires(fold_batch_norm, start((3, 5)) << layers)) == [FullyConnected]
    assert_does_not_fire(fold_batch_norm, start((3, 4, 5)) << layers, reason="axis")


def test_a_folded_node_is_named_after_its_parts():
    stream = start() << ConvolutionLayer(2, 1, name="conv") << BatchNormalizationLayer(name="bn")
    assert [node.name for node in operators(assert_fires(fold_batch_norm, stream))] == ["conv+bn"]


def test_batch_norm_with_computed_statistics_is_lowered_rather_than_folded():
    stream = start() << ConvolutionLayer(4, 1)
    mean = SubStream(stream) << InputLayer((4,))
    stream << NodeLayer(BatchNormalization(), IdentityLayer(), values(4), values(4), mean, values(4))
    assert_does_not_fire(fold_batch_norm, stream, reason="not a constant")
    assert BatchNormalization not in kinds(assert_fires(lower_batch_norm, stream))


def test_a_variance_of_zero_is_not_folded():
    norm = BatchNormalizationLayer(0, mean=np.zeros(2), variance=np.array([0.0, 1.0]))
    stream = start() << ConvolutionLayer(2, 1) << norm
    assert_does_not_fire(fold_batch_norm, stream, reason="finite")
    assert_matches_reference(stream, "reference")


@pytest.mark.parametrize("gamma", [1, 1e-4])
def test_a_large_mean_costs_no_precision(gamma, target):
    norm = BatchNormalizationLayer(mean=np.full(4, 1e5), variance=np.full(4, 3.0), weights=np.full(4, gamma))
    x = np.random.default_rng(0).normal(1e5, 1, (1, 4, 6, 7)).astype(np.float32)
    assert_matches_reference(start() << norm << ConvolutionLayer(3, 1), target, x)


def test_lowered_batch_norm_is_one_multiply_add():
    (node,) = operators(assert_fires(lower_batch_norm, start() << BatchNormalizationLayer()))
    assert str(node.program) == "multiply_add(x0, x1, x2)"


def test_layers_that_share_weights_share_the_folded_ones():
    unit = ConvolutionLayer(4, 1, name="conv") << BatchNormalizationLayer(name="bn")
    graph = assert_fires(fold_batch_norm, start() << unit << unit, times=2)
    first, second = (graph.inputs(node)[1:] for node in operators(graph))
    assert first == second


@linear
@pytest.mark.parametrize("operation", ["add", "sub", "mul", "div"])
def test_per_channel_constants_fold_from_either_side(layer, operation):
    after = start() << layer
    after << by(values(after.shape[1], 1, 1), operation)
    assert kinds(assert_fires(fold_scale_after, after)) == [Convolution]
    before = start() << by(values(4, 1, 1), operation) << layer
    assert kinds(assert_fires(fold_scale_before, before)) == [Convolution]


def test_a_run_of_scales_folds_in_one_sweep():
    run = [by(2, "mul"), EltwiseLayer(values(5), IdentityLayer(), "sub"), ActivationLayer("linear", 0.5, 1)]
    assert_fires(fold_scale_after, start((2, 3, 5)) << FullyConnectedLayer(5) << run, times=3)
    assert_fires(fold_scale_before, start((2, 3, 5)) << run << FullyConnectedLayer(5), times=3)


@pytest.mark.parametrize(
    "layer",
    [
        by(values(4), "mul"),
        by(values(4, 4, 4), "add"),
        by(values(2, 1, 1, 1), "mul"),
        by(values(1, 1, 4, 1, 1), "mul"),
        by(np.inf, "mul"),
        by(0, "div"),
        by(values(4, 1, 1), "max"),
        EltwiseLayer(2, IdentityLayer(), "div"),
        ActivationLayer("square"),
    ],
)
def test_only_a_finite_line_for_each_channel_folds(layer):
    assert_does_not_fire(fold_scale_after, start((1, 4, 4, 4)) << ConvolutionLayer(4, 1) << layer)
    if len((start((1, 4, 4, 4)) << layer).shape) == 4:
        assert_does_not_fire(fold_scale_before, start((1, 4, 4, 4)) << layer << ConvolutionLayer(4, 1))


def test_a_scale_crosses_zero_padding_but_a_shift_does_not():
    padded = ConvolutionLayer(3, 3, padding=(0, 0, 0, 1))
    assert_fires(fold_scale_before, start() << by(values(4, 1, 1), "mul") << padded)
    assert_does_not_fire(fold_scale_before, start() << by(1, "add") << padded, reason="zero padding")


def test_a_large_shift_stays_before_the_sums():
    assert_does_not_fire(fold_scale_before, start() << by(1e4, "sub") << ConvolutionLayer(3, 1), reason="precision")


def test_weights_that_would_overflow_are_not_scaled():
    stream = start() << ConvolutionLayer(1, 1, weights=np.full((1, 4, 1, 1), 1e30)) << by(1e30, "mul")
    assert_does_not_fire(fold_scale_after, stream, reason="finite")


def test_weights_that_would_vanish_are_not_scaled():
    stream = start() << ConvolutionLayer(1, 1, weights=np.full((1, 4, 1, 1), 1e-25)) << by(1e-25, "mul")
    assert_does_not_fire(fold_scale_after, stream, reason="vanish")


def test_float16_keeps_its_roundings():
    stream = start(dtype="float16") << ConvolutionLayer(4, 1) << BatchNormalizationLayer() << by(2, "mul")
    assert kinds(stream.finalize("reference").graph) == [Convolution, BatchNormalization, Elementwise]


@pytest.mark.parametrize("padding", [0, "same", (1, 0, 2, 3)])
def test_zero_padding_adds_to_that_of_the_convolution(padding):
    stream = start() << PadLayer([(1, 2), (3, 0)], axes=(2, 3)) << ConvolutionLayer(3, 3, 2, padding)
    assert kinds(assert_fires(fold_padding, stream)) == [Convolution]


@pytest.mark.parametrize(
    ("pad", "reason"),
    [
        (PadLayer([(1, 1)], 1, axes=(2,)), "not zeros"),
        (PadLayer([(1, 1)], mode="edge", axes=(2,)), "not zeros"),
        (PadLayer([(0, 1)], axes=(1,)), "height and width"),
        (PadLayer([(1, 0)], axes=(0,)), "height and width"),
        (PadLayer([(2**20 + 1, 0)], axes=(3,)), "wider"),
    ],
)
def test_other_padding_stays(pad, reason):
    assert_does_not_fire(fold_padding, start((1, 1, 1, 1)) << pad << ConvolutionLayer(1, 1), reason=reason)
