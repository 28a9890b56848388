"""Inputs that pass through pinned memory, as they do on a discrete GPU."""

import numpy as np
import pytest
from support import build, noise

from graphdsl import *
from graphdsl.backends.opencl import OpenCLBackend


@pytest.fixture
def pinned():
    from graphdsl.backends.opencl import pinned

    return pinned


@pytest.fixture
def memory(pinned):
    return pinned.PinnedMemory(OpenCLBackend("opencl").queue)


@pytest.mark.parametrize(
    "array", [np.float32(3)[...], noise((5, 7)).T, noise((1, 3, 701, 601))[..., ::-1]], ids=np.shape
)
def test_a_copy_is_row_major(pinned, memory, array):
    copy = memory.copy(array)
    assert pinned.is_pinned(copy)
    assert not pinned.is_pinned(array)
    np.testing.assert_array_equal(copy, array, strict=True)


def test_a_block_is_used_again_only_when_its_views_have_gone(memory):
    view = memory.copy(np.arange(8))[:4]
    address = view.ctypes.data
    assert memory.copy(np.zeros(8, int)).ctypes.data != address
    assert view.tolist() == [0, 1, 2, 3]
    del view
    assert memory.copy(np.zeros(8, int)).ctypes.data == address


@pytest.mark.parametrize("room", [2**20, 2**12, 0])
def test_runs_do_not_depend_on_the_room(pinned, monkeypatch, room):
    network = build((4, 8), ActivationLayer("linear", a=2)).finalize("opencl")
    monkeypatch.setattr(pinned, "_MOST_BYTES", room)
    monkeypatch.setattr("graphdsl.backends.opencl.device.LEAST_FOR_COPIERS", 0)
    monkeypatch.setattr(network.backend.device, "_pinned", pinned.PinnedMemory(network.queue))
    monkeypatch.setattr(network.backend.device, "shares_memory", False)
    x = np.zeros((4, 8), np.float32)

    def refilled():
        for value in range(9):
            x[...] = value
            yield x

    assert [y.mean() for y in network.map(refilled())] == list(range(0, 18, 2))
    np.testing.assert_array_equal(network(x[::-1]), 2 * x)
    assert pinned.is_pinned(network.backend.snapshot(x)) == (room > 0)
