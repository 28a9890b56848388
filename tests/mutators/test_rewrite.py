"""The rewrite helper's matching, guards and surgery."""

from dataclasses import replace

import pytest
from mutator_support import by, kinds, start

from graphdsl import *
from graphdsl.mutators import MutatorError, require, rule
from graphdsl.nodes import Concat, Elementwise, Slice, Softmax, Split, activation
from graphdsl.testing import assert_does_not_fire, assert_fires, operators

ABS = ActivationLayer("abs")


def one_abs(graph, first, second):
    require(first.node.program == second.node.program == activation("abs"), "they are not both abs")
    return graph.add(replace(second.node), *first.inputs)


def merge_abs(**options):
    return rule(Elementwise, Elementwise, **options)(one_abs)


def test_one_call_rewrites_every_match():
    assert kinds(assert_fires(merge_abs(), start() << [ABS] * 5, times=4)) == [Elementwise]


def test_a_rule_declines_with_a_reason():
    assert_does_not_fire(merge_abs(), start() << ABS << ActivationLayer("exp"), reason="not both abs")


def test_other_readers_stop_a_rule_unless_it_allows_them():
    stream = start() << ABS << ConcatLayer(ABS, IdentityLayer(), name="join")
    assert_does_not_fire(merge_abs(), stream, reason="also read by Concat 'join'")
    assert kinds(assert_fires(merge_abs(other_readers=True), stream)) == [Elementwise, Elementwise, Concat]


def test_an_output_stops_a_rule():
    stream = start() << ABS << OutputLayer(name="early") << ABS << OutputLayer()
    assert_does_not_fire(merge_abs(), stream, reason="graph output 'early'")


def test_quantised_tensors_stop_a_rule_unless_it_allows_them():
    stream = start(dtype="int8", quantization=QuantizationInfo(0.5)) << ABS << ABS
    assert_does_not_fire(merge_abs(), stream, reason="quantised")
    assert_fires(merge_abs(quantized=True), stream)


@pytest.mark.parametrize(("any_input", "matches"), [(False, 0), (True, 1)])
def test_a_chain_runs_through_first_inputs_by_default(any_input, matches):
    seen = []
    spy = rule(Softmax, Elementwise, any_input=any_input)(lambda graph, *chain: seen.append(chain))
    assert_does_not_fire(spy, start() << by(SoftmaxLayer(), "add"))
    assert len(seen) == matches


def test_what_a_rule_added_before_declining_is_removed():
    @rule(Softmax)
    def hesitant(graph, match):
        graph.add(Softmax(), graph.constant([1.0], "float32"))
        require(False, "second thoughts")

    network = (start() << SoftmaxLayer()).finalize("reference", mutators=[hesitant])
    assert (len(network.graph), network.report.fired) == (3, [])


def test_a_rule_replaces_every_output_of_a_node():
    expand = rule(Split)(lambda graph, split: split.node.expand(graph, *split.inputs))
    stream = start() << SplitLayer(2, axis=1)
    stream << ConcatLayer(*stream.outputs()[::-1])
    assert kinds(assert_fires(expand, stream)) == [Slice, Slice, Concat]


def test_a_replacement_may_read_the_node_that_it_replaces():
    @rule(Softmax)
    def append_two(graph, match):
        if any(reader.name == "extra" for reader, _ in graph.readers(match.output)):
            return None
        first = graph.add(Elementwise(activation("abs"), name="extra"), match.output)
        return graph.add(Elementwise(activation("relu")), first)

    assert kinds(assert_fires(append_two, start() << SoftmaxLayer())) == [Softmax, Elementwise, Elementwise]


def test_constants_cannot_be_written():
    @rule(Elementwise)
    def overwrite(graph, match):
        match.inputs[1].value[...] = 0

    with pytest.raises(MutatorError, match=r"'overwrite' failed.*read-only"):
        (start() << by(2, "mul")).finalize("reference", mutators=[overwrite])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda graph, match: True, "expected a tensor"),
        (lambda graph, match: graph.constant(0.0, "float32"), "cannot replace"),
        (lambda graph, match: graph.add(Softmax(), *match.inputs), "never settles"),
    ],
)
def test_a_bad_replacement_is_refused(function, message):
    with pytest.raises(MutatorError, match=message):
        (start() << SoftmaxLayer()).finalize("reference", mutators=[rule(Softmax)(function)])


@pytest.mark.parametrize("pattern", [(), (one_abs,), (Softmax(),), (Softmax | int,)])
def test_a_pattern_lists_node_types(pattern):
    with pytest.raises(GraphError, match="node types"):
        rule(*pattern)


def test_the_name_of_a_long_fusion_stays_short():
    network = (start() << [ActivationLayer("relu", name=f"r{i}") for i in range(50)]).finalize("reference")
    assert [node.name for node in operators(network.graph)] == ["r0+r1+r2+r3+r4+r5+...+r49"]
