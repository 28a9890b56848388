"""The testing kit's assertions fail when they should, and say why."""

from dataclasses import dataclass

import numpy as np
import pytest
from mutator_support import by, kinds, relu6_as_relu, start

from graphdsl import *
from graphdsl.mutators.batch_norm import fold_batch_norm
from graphdsl.nodes import Node
from graphdsl.testing import (
    assert_close,
    assert_does_not_fire,
    assert_fires,
    assert_matches_reference,
    random_graph,
    random_inputs,
)
from graphdsl.testing.__main__ import main

f32 = np.float32


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (f32([100, 0.005]), [100, 0]),
        (f32([np.nan, np.inf, -np.inf]), [np.nan, np.inf, -np.inf]),
        (np.float16([1.005]), [1]),
        (np.uint8([1, 2]), [1, 2]),
        (np.array([True]), [True]),
        (f32([]), []),
        (f32(2), 2),
    ],
)
def test_values_that_agree(actual, expected):
    assert_close(actual, expected)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (f32([100, 0.02]), [100, 0]),
        (f32([np.inf, 2]), [np.inf, 1]),
        (f32([np.nan]), [1]),
        (f32([1]), [np.nan]),
        (f32([np.inf]), [-np.inf]),
        (f32([1, 1]), 1),
        (f32([1]), np.float64([1])),
        (np.int64([2**62 + 1]), [2**62]),
        (np.uint8([1]), [1.5]),
        (np.uint8([1]), [257]),
        (f32(2), 3),
    ],
)
def test_values_that_differ(actual, expected):
    with pytest.raises(AssertionError, match="expected"):
        assert_close(actual, expected)


@pytest.mark.parametrize("position", range(4))
def test_a_mismatch_names_the_first_layer_that_differs(position):
    layers = [by(9, "mul"), by(ConvolutionLayer(4, 1), "add"), PermuteLayer((0, 1, 3, 2)), by(2, "mul")]
    layers.insert(position + 1, ActivationLayer("relu6", name="culprit"))
    with pytest.raises(AssertionError, match=r"(?s)first at Elementwise 'culprit'.*the mutator 'relu6_as_relu'"):
        assert_matches_reference(start() << layers, "reference", mutators=[relu6_as_relu])


@dataclass(frozen=True)
class WronglyExpanded(Node):
    def infer(self, x):
        return x

    def reference(self, x):
        return -x

    def expand(self, graph, x):
        return x


def test_a_fault_in_a_backend_is_traced_to_its_layer():
    stream = start() << ConvolutionLayer(4, 1) << WronglyExpanded(name="culprit") << SoftmaxLayer()
    with pytest.raises(AssertionError, match="first at WronglyExpanded 'culprit'"):
        assert_matches_reference(stream, "cpu")


def test_assertions_about_mutators():
    foldable = start() << ConvolutionLayer(4, 1) << BatchNormalizationLayer()
    with pytest.raises(AssertionError, match="expected some rewrites, got 0"):
        assert_fires(fold_batch_norm, start())
    with pytest.raises(AssertionError, match="expected 2 rewrites, got 1"):
        assert_fires(fold_batch_norm, foldable, times=2)
    with pytest.raises(AssertionError, match="changed the answer"):
        assert_fires(relu6_as_relu, start() << by(9, "mul") << ActivationLayer("relu6"))
    with pytest.raises(AssertionError, match="expected no rewrite"):
        assert_does_not_fire(fold_batch_norm, foldable)
    with pytest.raises(AssertionError, match="no match was declined"):
        assert_does_not_fire(fold_batch_norm, start(), reason="axis")


@pytest.mark.parametrize("dtype", ["float16", "bool", "int8", "uint64"])
def test_random_inputs_suit_the_stream(dtype):
    (x,) = random_inputs(start((50,), dtype)).values()
    assert (x.shape, x.dtype) == ((50,), dtype)
    assert x.min() < x.max()


def test_a_seed_gives_one_graph():
    first, again, other = (random_graph(seed) for seed in (5, 5, 6))
    assert kinds(first.stream.graph) == kinds(again.stream.graph) != kinds(other.stream.graph)
    results = [stream.finalize("reference").run(inputs) for stream, inputs in (first, again)]
    np.testing.assert_equal(*results)


def test_the_command_counts_failures(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["testing", "--graphs", "2", "--target", "reference"])
    assert (main(), capsys.readouterr().out) == (0, "2 of 2 graphs passed\n")
    monkeypatch.setattr("graphdsl.testing.__main__.DEFAULT_MUTATORS", [lambda graph: True])
    assert main() == 1
    assert "random graph 1 " in capsys.readouterr().out
