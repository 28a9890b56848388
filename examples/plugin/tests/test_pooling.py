from graphdsl_example import pool_before_relu

from graphdsl import *
from graphdsl.mutators import DEFAULT_MUTATORS
from graphdsl.nodes import Elementwise, Pool
from graphdsl.testing import assert_does_not_fire, assert_fires, assert_matches_reference, check_random_graph, operators


def rectified():
    return Stream() << InputLayer((1, 5, 9, 7)) << ActivationLayer("relu")


def test_the_pool_goes_first():
    graph = assert_fires(pool_before_relu, rectified() << PoolingLayer("max", 3, 2, 1), times=1)
    assert [type(node) for node in operators(graph)] == [Pool, Elementwise]


def test_an_average_is_left_alone():
    assert_does_not_fire(pool_before_relu, rectified() << PoolingLayer("avg", 2), reason="only a maximum")


def test_a_relu_that_is_an_output_is_left_alone():
    stream = rectified() << OutputLayer() << PoolingLayer("max", 2) << OutputLayer()
    assert_does_not_fire(pool_before_relu, stream, reason="graph output")


def test_it_runs_only_when_it_is_named(target):
    stream = rectified() << PoolingLayer("max", 2)
    assert not assert_matches_reference(stream, target).report.fired
    network = assert_matches_reference(stream, target, mutators=[*DEFAULT_MUTATORS, "pool_before_relu"])
    assert [event.mutator for event in network.report.fired] == ["pool_before_relu"]


def test_random_graphs_keep_their_answers():
    for seed in range(20):
        check_random_graph(seed, ["reference"], [pool_before_relu, *DEFAULT_MUTATORS])
