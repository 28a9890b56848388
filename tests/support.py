"""Shorthand that the tests share."""

import numpy as np

from graphdsl import InputLayer, RandomWeights, Stream


def build(shape, *layers, dtype="float32"):
    return Stream(weights=RandomWeights(1)) << InputLayer(shape, dtype) << list(layers)


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def floats(values, shape=-1):
    return np.array(values, np.float32).reshape(shape)


def assert_close(actual, expected):
    """Agreement to 1e-4 of the largest finite value, and exactly where it is not finite or not a float."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(actual, expected)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * largest, equal_nan=True)


def assert_like_reference(network, stream, *inputs):
    """Compares with the reference that no mutator has touched, on noise unless inputs are given."""
    inputs = inputs or [noise(info.shape, seed) for seed, info in enumerate(network.inputs.values())]
    named = dict(zip(network.inputs, inputs, strict=True))
    expected, actual = stream.finalize("reference", mutators=[]).run(named), network.run(named)
    assert list(actual) == list(expected)
    for name in expected:
        assert_close(actual[name], expected[name])


def steps_of(network):
    """The name of the function of each step that a CPU network runs."""
    return [str(step.function) for step in network.backend.compile(network.graph).plan.steps]
