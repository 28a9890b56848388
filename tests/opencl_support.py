"""Small networks for the OpenCL tests, and ways to run them in variants that the cost model would not pick."""

import numpy as np

from graphdsl import *
from graphdsl.backends.opencl import Tuner

TOLERANCES = {"float32": 1e-4, "float16": 1e-2}


def stream_of(shape, *layers, dtype="float32", **options):
    return Stream("test", weights=RandomWeights(1)) << InputLayer(shape, dtype, **options) << list(layers)


def sample(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_close(actual, expected, precision="float32"):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCES[precision] * largest)


def assert_matches_reference(stream, *inputs, precision="float32", **options):
    network = stream.finalize("opencl", precision=precision, **options)
    inputs = inputs or [sample(info.shape).astype(info.dtype) for info in network.inputs.values()]
    assert_close(network(*inputs), stream.finalize("reference")(*inputs), precision)
    return network


def kernels_of(network):
    return network._executable.compiled


class Forcing(Tuner):
    """Gives every kernel from one `.cl` file a variant with these fields."""

    def __init__(self, file, **fields):
        super().__init__(None)
        self.file, self.fields = file, fields

    def choice(self, device, kernel):
        return kernel.variants[0]._replace(**self.fields) if kernel.file == self.file else None
