"""The memory of a large result is used again, but only once nothing refers to it."""

import tracemalloc

import numpy as np
import pytest
from support import build

from graphdsl import *
from graphdsl.backends.cpu.memory import address
from graphdsl.nodes import Broadcast

SHAPE = (2900, 2900)


def filling():
    return build((1,), Broadcast(SHAPE)).finalize()


@pytest.mark.parametrize("hold", [np.asarray, lambda y: y[5:].T[::2], memoryview, np.from_dlpack, lambda y: y.flat])
def test_a_result_stays_as_long_as_any_view_of_it(hold):
    network = filling()
    held = hold(network(np.float32([1])))
    for value in 2, 3:
        assert (network(np.float32([value])) == value).all()
    assert (np.asarray(held) == 1).all()


def test_a_dropped_result_gives_its_memory_to_the_next():
    network = filling()
    first = address(network(np.float32([1])))
    in_the_way = np.empty(SHAPE, np.float32)
    result = network(np.float32([2]))
    assert address(result) == first != address(in_the_way)
    assert result.flags.writeable
    assert result.flags.c_contiguous


def test_closing_frees_the_spare_memory():
    tracemalloc.start()
    try:
        with filling() as network:
            kept = network(np.float32([1]))
            network(np.float32([2]))
        assert tracemalloc.get_traced_memory()[0] < 1.5 * kept.nbytes
    finally:
        tracemalloc.stop()


def test_plans_for_many_sizes_keep_one_spare_between_them():
    stream = Stream() << InputLayer((1, 1), dynamic=(0,)) << EltwiseLayer(IdentityLayer(), np.ones(8192), "add")
    network = stream.finalize()
    tracemalloc.start()
    try:
        sizes = [network(np.zeros((rows, 1), np.float32)).nbytes for rows in range(1024, 1030)]
        assert tracemalloc.get_traced_memory()[0] < 1.5 * max(sizes)
    finally:
        tracemalloc.stop()
