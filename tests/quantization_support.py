"""What the tests of quantised graphs share."""

import numpy as np

from graphdsl.nodes import Output


def float_nodes(graph):
    """The nodes that compute floats from floats."""
    return [
        node
        for node in graph
        if not isinstance(node, Output)
        and graph.inputs(node)
        and all(tensor.dtype.kind == "f" for tensor in (*graph.inputs(node), *graph.outputs(node)))
    ]


def codes(shape, dtype="uint8", seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)
