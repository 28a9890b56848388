"""Constant folding, and the removal of dead, repeated and idle nodes."""

from dataclasses import dataclass

import numpy as np
import pytest
from mutator_support import by, kinds, start, values

from graphdsl import *
from graphdsl.mutators import mutate
from graphdsl.mutators.concats import share_concat_prefixes
from graphdsl.mutators.constants import fold_constants
from graphdsl.mutators.dead_nodes import remove_dead_nodes
from graphdsl.mutators.duplicates import merge_duplicates
from graphdsl.mutators.no_ops import remove_no_ops
from graphdsl.mutators.permutes import merge_permutes, merge_permutes_around_elementwise
from graphdsl.mutators.reshapes import merge_reshapes
from graphdsl.nodes import Broadcast, Concat, Convolution, Elementwise, Node, Permute, Reshape, Softmax, specialise
from graphdsl.testing import assert_does_not_fire, assert_fires, operators


@dataclass(frozen=True)
class Shift(Node):
    amounts: np.ndarray

    def infer(self, x):
        return x

    def reference(self, x):
        return x + self.amounts


def test_dead_nodes_go_and_inputs_stay():
    graph = specialise((start() << OutputLayer()).graph)
    graph.add(Softmax(), graph.add(Softmax(), graph.input_tensors["input"]))
    assert mutate(graph, [remove_dead_nodes]).fired
    assert (kinds(graph), list(graph.input_tensors)) == ([], ["input"])


@pytest.mark.parametrize("layer", [SoftmaxLayer(), PermuteLayer((1, 0)), Shift(values(7))])
def test_work_on_constants_is_done_once(layer):
    stream = start((7, 7)) << by(ConstantLayer(values(7, 7)) << layer << by(2, "mul"), "add")
    assert kinds(assert_fires(fold_constants, stream, times=2)) == [Elementwise]


def test_each_output_of_a_split_folds_and_keeps_its_quantisation():
    quantization = QuantizationInfo(0.5, 3)
    stream = start((2,), "uint8", quantization=quantization)
    codes = SubStream(stream) << ConstantLayer([1, 2, 3, 4], "uint8", quantization=quantization)
    first, second = (codes << SplitLayer(2)).outputs()
    assert kinds(assert_fires(fold_constants, stream << ConcatLayer(second, IdentityLayer(), first, axis=0))) == [
        Concat
    ]


def test_a_broadcast_is_stored_in_full_only_as_weights():
    ones = ConstantLayer(1.0) << Broadcast((100, 100, 1, 1))
    assert_does_not_fire(fold_constants, start((1, 100, 1, 1)) << by(ones, "add"), reason="10000 elements")
    assert_fires(fold_constants, start((1, 100, 1, 1)) << NodeLayer(Convolution(), IdentityLayer(), ones))


def test_equal_branches_merge_all_the_way():
    branch = ConvolutionLayer(4, 1, name="shared") << by(2, "mul") << SoftmaxLayer()
    graph = assert_fires(merge_duplicates, start() << EltwiseLayer(branch, branch, "add"), times=3)
    assert kinds(graph) == [Convolution, Elementwise, Softmax, Elementwise]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (SoftmaxLayer(1), SoftmaxLayer(2)),
        (by(0.0, "div"), by(-0.0, "div")),
        (PadLayer([(1, 0)], 0.0, axes=(0,)), PadLayer([(1, 0)], -0.0, axes=(0,))),
        (by(2, "sub"), EltwiseLayer(2, IdentityLayer(), "sub")),
        (ConvolutionLayer(4, 1), ConvolutionLayer(4, 1)),
        (Shift(np.zeros(7)), Shift(np.ones(7))),
    ],
)
def test_nodes_that_differ_at_all_stay_apart(a, b):
    assert_does_not_fire(merge_duplicates, start() << ConcatLayer(a, b))


def test_equal_inputs_and_outputs_stay_apart():
    stream = start() << OutputLayer() << OutputLayer() << InputLayer((1, 4, 6, 7)) << OutputLayer()
    assert_does_not_fire(merge_duplicates, stream)


@pytest.mark.parametrize(
    "layer",
    [
        ActivationLayer("identity"),
        Broadcast((3, 3)),
        ConcatLayer(IdentityLayer()),
        FlattenLayer(),
        PadLayer([0, 0, 0, 0]),
        PermuteLayer((0, 1)),
        SliceLayer((0,), (99,)),
        SplitLayer(1),
    ],
)
def test_a_node_that_does_nothing_goes(layer):
    assert kinds(assert_fires(remove_no_ops, start((3, 3)) << layer)) == []


@pytest.mark.parametrize(
    "layer", [PermuteLayer((1, 0)), SliceLayer((None,), (None,), steps=(-1,)), ActivationLayer("abs")]
)
def test_keeping_the_shape_is_not_doing_nothing(layer):
    assert_does_not_fire(remove_no_ops, start((3, 3)) << layer)


def test_reshapes_merge_and_cancel():
    assert kinds(assert_fires(merge_reshapes, start() << FlattenLayer() << ReshapeLayer((2, -1)))) == [Reshape]
    assert kinds(assert_fires(merge_reshapes, start() << FlattenLayer() << ReshapeLayer((1, 4, 6, 7)))) == []


@pytest.mark.parametrize(("second", "left"), [((2, 0, 1), []), ((1, 2, 0), [Permute]), ((0, 2, 1), [Permute])])
def test_permutes_merge_and_cancel(second, left):
    there, back = PermuteLayer((1, 2, 0)), PermuteLayer(second)
    assert kinds(assert_fires(merge_permutes, start((3, 3, 3)) << there << back)) == left
    around = start((3, 3, 3)) << there << ActivationLayer("tanh") << back
    assert kinds(assert_fires(merge_permutes_around_elementwise, around)) == [Elementwise, *left]


def test_permutes_stay_around_an_operand_that_is_laid_out_for_them():
    stream = start((3, 3)) << PermuteLayer((1, 0)) << by(values(3), "add") << PermuteLayer((1, 0))
    assert_does_not_fire(merge_permutes_around_elementwise, stream, reason="other operands")


def test_growing_concatenations_build_on_each_other():
    stream = start()
    features = [SubStream(stream)]
    for _ in range(5):
        features.append(SubStream(stream) << ConcatLayer(*features) << ConvolutionLayer(2, 1))
    graph = assert_fires(share_concat_prefixes, stream << ConcatLayer(*features), times=4, after=[remove_no_ops])
    assert [len(graph.inputs(node)) for node in operators(graph) if isinstance(node, Concat)] == [2] * 5


def test_a_prefix_on_another_axis_is_not_shared():
    x = IdentityLayer()
    stream = start()
    SubStream(stream) << ConcatLayer(x, x, axis=2) << OutputLayer()
    assert_does_not_fire(share_concat_prefixes, stream << ConcatLayer(x, x, x, axis=3) << OutputLayer())
