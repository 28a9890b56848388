"""A network's second call skips Python's checks, and has to notice all that they would."""

import numpy as np
import pytest
from support import build, noise

from graphdsl import *

SHAPE = (6, 6)


@pytest.fixture
def doubling():
    network = build(SHAPE, ActivationLayer("linear", 2)).finalize()
    network(noise(SHAPE))
    return network


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "disguise",
    [np.copy, np.transpose, np.flip, unaligned, np.ma.array, memoryview, lambda x: np.broadcast_to(x[0], SHAPE)],
)
def test_any_layout_gives_the_same(doubling, disguise):
    x = disguise(noise(SHAPE, 1))
    np.testing.assert_array_equal(doubling(x), 2 * np.asarray(x), strict=True)
    np.testing.assert_array_equal(doubling.run({"input": x})["output"], 2 * np.asarray(x), strict=True)


@pytest.mark.parametrize(
    "arrays",
    [
        [],
        [noise(SHAPE)] * 2,
        [noise((4, 9))],
        [noise((36,))],
        [noise((6, 6, 1))],
        [noise(SHAPE).view(np.int32)],
        [noise(SHAPE).view(">f4")],
    ],
)
def test_other_inputs_of_the_same_size_are_refused(doubling, arrays):
    with pytest.raises(GraphError, match="input"):
        doubling(*arrays)


def test_bad_data_is_refused_and_forgotten():
    network = build((2,), EmbeddingLookupLayer(np.float32([[1], [2]]), name="table"), dtype="int32").finalize()
    for _ in range(2):
        assert network(np.int32([1, 0])).tolist() == [[2], [1]]
        with pytest.raises(GraphError, match=r"table.*out of range"):
            network(np.int32([2, 0]))


def test_sizes_may_alternate():
    network = (Stream() << InputLayer((2,), dynamic=(0,)) << ActivationLayer("linear", 2)).finalize()
    for size in 3, 3, 2, 2, 3, 0, 0, 2:
        np.testing.assert_array_equal(network(noise(size)), 2 * noise(size), strict=True)


def test_many_inputs():
    arrays = [noise(3, seed) for seed in range(40)]
    network = build((3,), ConcatLayer(IdentityLayer(), *[InputLayer((3,))] * 39, axis=0)).finalize()
    for _ in range(2):
        np.testing.assert_array_equal(network(*arrays), np.concatenate(arrays))
