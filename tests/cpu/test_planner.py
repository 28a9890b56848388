"""What the planner makes of a graph: views in place of copies, and a small arena."""

import pytest
from support import assert_like_reference, build, steps_of

from graphdsl import *

relu, same = ActivationLayer("relu"), IdentityLayer()
first = ConvolutionLayer(16, 1)
last = ConvolutionLayer(4, 1) << PermuteLayer((0, 2, 3, 1))
SHAPE = (1, 3, 8, 8)


def plan_of(stream, **options):
    network = stream.finalize(**options)
    assert_like_reference(network, stream)
    return network.backend.compile(network.graph).plan


@pytest.mark.parametrize(
    "middle",
    [
        ConcatLayer(same, ConvolutionLayer(5, 1), PoolingLayer("max", 3, 1, 1)),
        ConcatLayer(same, ConvolutionLayer(5, 1)) << ConcatLayer(same, ConvolutionLayer(3, 1)),
        ConcatLayer(ConvolutionLayer(5, 1), ConvolutionLayer(5, 1), axis=2),
        SliceLayer([3], [9], [1]),
        SplitLayer(2, axis=1) << LambdaLayer(lambda s: s << EltwiseLayer(*s.outputs(), "mul")),
        ReshapeLayer((1, 16, 4, 16)),
        PermuteLayer((0, 2, 3, 1)) << FullyConnectedLayer(7, flatten=False) << PermuteLayer((0, 3, 1, 2)),
    ],
    ids=["concat", "nested concat", "concat of rows", "slice", "split", "reshape", "permutes"],
)
def test_nothing_is_copied(middle):
    stream = build(SHAPE, first, middle, last)
    assert "CopyFunction" not in [str(step.function) for step in plan_of(stream).steps]


def test_channels_last_input_costs_nothing():
    assert steps_of(build((1, 8, 8, 3), PermuteLayer((0, 3, 1, 2)), last).finalize()) == ["DirectFunction"]


def test_a_residual_block_is_one_step_in_place():
    block = EltwiseLayer(
        ConvolutionLayer(8, 1) << relu << ConvolutionLayer(16, 1) << BatchNormalizationLayer(), same, "add"
    )
    stem, _, closing, _ = plan_of(build(SHAPE, first, block, relu, last)).steps
    assert closing.outputs == stem.outputs


def test_a_tensor_with_a_later_reader_is_not_overwritten():
    stream = build(SHAPE, first)
    kept = SubStream(stream) << SliceLayer([0], [1], [1])
    stream << ActivationLayer("abs") << EltwiseLayer(same, kept, "mul") << last
    stem, absolute, *_ = plan_of(stream, mutators=[]).steps
    assert absolute.outputs[0].buffer is not stem.outputs[0].buffer


def test_a_convolution_does_not_overwrite_the_residual_that_it_also_convolves():
    stream = build(SHAPE, first, EltwiseLayer(ConvolutionLayer(16, 3, padding=1), same, "add"), last)
    stem, block, _ = plan_of(stream).steps
    assert block.outputs[0].buffer is not stem.outputs[0].buffer


def test_a_chain_needs_room_for_two_tensors():
    assert plan_of(build(SHAPE, [first << relu] * 20, last)).arena_bytes == 2 * 16 * 8 * 8 * 4


@pytest.mark.parametrize(
    ("shape", "method", "expected"),
    [
        ((1, 64, 48, 48), None, "Winograd"),
        ((1, 64, 48, 48), "direct", "Direct"),
        ((1, 64, 48, 48), "gemm", "Direct"),
        ((1, 256, 2, 2), None, "Direct"),
        ((1, 256, 2, 2), "winograd", "Winograd"),
        ((1, 3, 48, 48), "winograd", "Direct"),
    ],
)
def test_the_choice_of_method(shape, method, expected):
    steps = steps_of(build(shape, ConvolutionLayer(64, 3, padding=1, method=method)).finalize())
    assert any(step.startswith(expected) for step in steps)
