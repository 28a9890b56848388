"""How mutators are run, checked, verified and reported."""

import gc
import sys
from dataclasses import replace
from functools import partial

import networkx as nx
import numpy as np
import pytest
from mutator_support import by, kinds, relu6_as_relu, start

from graphdsl import *
from graphdsl.mutators import DEFAULT_MUTATORS, MutatorError, mutate
from graphdsl.nodes import Elementwise, Output, Softmax, activation, specialise
from graphdsl.testing import assert_close, operators, random_inputs


@pytest.fixture
def stream():
    return start((2, 3)) << SoftmaxLayer(name="a") << OutputLayer(name="y") << SoftmaxLayer(name="b") << OutputLayer()


def find(graph, name):
    return next(node for node in graph if node.name == name)


def rewire(graph, producer, reader, **edge):
    graph.remove_edges_from(list(graph.in_edges(reader)))
    graph.add_edge(producer, reader, 0, **edge)


def rename_output(graph):
    tensor = graph.output_tensors["y"]
    graph.remove_node(find(graph, "y"))
    graph.add_all(Output(name="z"), tensor)


def feed(reader, shape, dtype):
    return lambda graph: rewire(graph, graph.constant(np.zeros(shape), dtype).node, find(graph, reader), port=0)


BREAKAGES = {
    "got 0 inputs": lambda graph: graph.remove_node(find(graph, "a")),
    "not connected": lambda graph: rewire(graph, find(graph, "a"), find(graph, "b")),
    "cycle": lambda graph: rewire(graph, find(graph, "b"), find(graph, "a"), port=0),
    "two tensors feed": lambda graph: graph.add_edge(find(graph, "input"), find(graph, "b"), 0, port=0),
    "no tensors": lambda graph: graph.add_node(Softmax()),
    "another node": lambda graph: nx.relabel_nodes(graph, {find(graph, "b"): Softmax()}, copy=False),
    "now make that float32": feed("b", (3, 2), "float32"),
    "are now 'output'": lambda graph: graph.remove_node(find(graph, "y")),
    "'z'": rename_output,
    r"are now 'y': float32\[3, 2\]": feed("y", (3, 2), "float32"),
    "are now 'y': float64": feed("y", (2, 3), "float64"),
}


@pytest.mark.parametrize("admits", [True, False])
@pytest.mark.parametrize("message", BREAKAGES)
def test_a_broken_graph_is_blamed_on_its_mutator(stream, message, admits):
    def vandal(graph):
        BREAKAGES[message](graph)
        return admits

    with pytest.raises(MutatorError, match=f"'vandal' broke the graph: .*{message}") as caught:
        stream.finalize("reference", mutators=[*DEFAULT_MUTATORS, vandal])
    assert caught.value.mutator == "vandal"
    assert kinds(stream.finalize("reference").graph) == [Softmax, Softmax]


def test_an_exception_names_the_mutator_and_keeps_its_cause(stream):
    def divide(graph, divisor):
        return 1 / divisor

    with pytest.raises(GraphError, match="'divide' failed: ZeroDivisionError") as caught:
        stream.finalize("reference", mutators=[partial(divide, divisor=0)])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert gc.isenabled()


def restless(graph):
    return True


def doubling(graph):
    for node in operators(graph):
        (tensor,) = graph.outputs(node)
        graph.replace(tensor, graph.add(Softmax(), tensor))
    return True


@pytest.mark.parametrize("mutator", [restless, doubling])
def test_a_mutator_that_never_settles_is_named(stream, mutator):
    with pytest.raises(MutatorError, match=f"'{mutator.__name__}' never settles"):
        stream.finalize("reference", mutators=[mutator, *DEFAULT_MUTATORS])


def test_the_collector_is_left_as_it_was_found(stream):
    gc.disable()
    try:
        stream.finalize("reference")
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_mutators_that_undo_each_other_are_both_named(stream):
    def add_identity(graph):
        tensor = graph.input_tensors["input"]
        graph.replace(tensor, graph.add(Elementwise(activation("identity")), tensor))
        return True

    with pytest.raises(MutatorError, match=r"'add_identity' never settles.*'remove_no_ops'"):
        stream.finalize("reference", mutators=[*DEFAULT_MUTATORS, add_identity])


def test_a_mutator_may_rewrite_one_node_in_each_call():
    def rename_one(graph):
        for node in operators(graph):
            if node.name != "done":
                graph.replace(graph.outputs(node)[0], graph.add(replace(node, name="done"), *graph.inputs(node)))
                return graph.prune()
        return False

    network = (start() << [SoftmaxLayer()] * 50).finalize("reference", mutators=[rename_one])
    assert [str(event) for event in network.report] == ["rename_one fired"] * 50


def test_the_report_tells_what_fired_and_why_a_near_match_did_not():
    stream = start() << ConvolutionLayer(4, 1, name="c1") << BatchNormalizationLayer(name="n1")
    stream << ConvolutionLayer(4, 1, name="c2") << ConcatLayer(BatchNormalizationLayer(name="n2"), IdentityLayer())
    lines = str(stream.finalize("reference").report).splitlines()
    assert "fold_batch_norm fired on Convolution 'c1' -> BatchNormalization 'n1'" in lines
    assert (
        "fold_batch_norm declined on Convolution 'c2' -> BatchNormalization 'n2': "
        "Convolution 'c2' is also read by Concat 'concat#1'"
    ) in lines


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: (x,), lambda x: {"input": x}])
def test_verify_names_the_mutator_and_the_tensor(wrap):
    stream = start((2,), dynamic=(0,)) << by(2, "mul") << ActivationLayer("relu6", name="clip") << SoftmaxLayer()
    message = r"'relu6_as_relu' changed the answer.*Elementwise 'clip'.*at \[1\]: got 8.0, expected 6.0"
    for sample in np.float32([2, 4]), np.float32([2, 4, 1]):
        with pytest.raises(MutatorError, match=message):
            stream.finalize("reference", mutators=[relu6_as_relu, *DEFAULT_MUTATORS], verify=wrap(sample))


def test_verify_passes_sound_mutators(target):
    stream = start() << ConvolutionLayer(4, 3) << BatchNormalizationLayer() << ActivationLayer("relu")
    inputs = random_inputs(stream)
    assert_close(stream.finalize(target, verify=inputs)(*inputs.values()), stream.finalize(target)(*inputs.values()), 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"verify": {"x": 0}}, "expected the inputs"),
        ({"verify": ()}, "expected 1 inputs"),
        ({"verify": True}, "must have dtype"),
        ({"verify": np.zeros(2, np.float32)}, "must have shape"),
        ({"mutators": restless}, "must be a list"),
        ({"mutators": "name"}, "must be a list"),
        ({"mutators": [DEFAULT_MUTATORS]}, "a mutator is a callable"),
        ({"mutators": ["absent"]}, "no installed package offers a mutator called 'absent'"),
    ],
)
def test_bad_options_are_refused(stream, options, message):
    with pytest.raises(GraphError, match=message):
        stream.finalize("reference", **options)


DEEP = {
    "activations": lambda n: start() << [ActivationLayer("tanh")] * n,
    "blocks": lambda n: start() << [ConvolutionLayer(4, 1), BatchNormalizationLayer(), by(1, "max")] * (n // 3),
    "scales after": lambda n: start() << ConvolutionLayer(4, 1) << [by(-1, "mul")] * n,
    "scales before": lambda n: start() << [by(-1, "mul")] * n << ConvolutionLayer(4, 1),
    "constants": lambda n: start() << by(ConstantLayer(1.0) << [ActivationLayer("tanh")] * n, "add"),
    "permutes": lambda n: start() << [PermuteLayer((0, 1, 3, 2)), ActivationLayer("abs")] * (n // 2),
    "fan": lambda n: start() << ActivationLayer("abs") << ConcatLayer(*[by(i, "add") for i in range(n)]),
}


def calls_to_optimise(stream):
    graph, calls = specialise(stream.finished_graph()), 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        mutate(graph, DEFAULT_MUTATORS)
    finally:
        sys.setprofile(None)
    return calls


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("build", DEEP.values(), ids=DEEP)
def test_work_grows_linearly_and_nothing_recurses(build):
    calls_to_optimise(build(120))  # fills the caches
    assert calls_to_optimise(build(1200)) < 12 * calls_to_optimise(build(120))
