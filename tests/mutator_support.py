"""Shorthand for the graphs of the mutator and testing-kit tests."""

import numpy as np

from graphdsl import *
from graphdsl.mutators import rule
from graphdsl.nodes import Elementwise, activation
from graphdsl.testing import operators


def start(shape=(1, 4, 6, 7), dtype="float32", **options):
    return Stream(weights=RandomWeights()) << InputLayer(shape, dtype, **options)


def by(operand, operation, **options):
    return EltwiseLayer(IdentityLayer(), operand, operation, **options)


def values(*shape):
    return np.random.default_rng(shape).uniform(0.5, 2, shape)


def kinds(graph):
    return [type(node) for node in operators(graph)]


@rule(Elementwise)
def relu6_as_relu(graph, match):
    """A planted fault: it loses the upper bound."""
    if match.node.program == activation("relu6"):
        return graph.add(Elementwise(activation("relu"), name=match.node.name), *match.inputs)
    return None
