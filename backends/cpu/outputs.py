"""New arrays for a network's outputs."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial

import numpy as np

from graphdsl.nodes import Array, TensorInfo

from .memory import allocate

# The C library returns such blocks to the system, and clearing their pages anew takes longer than filling them.
_LEAST_RECYCLED_BYTES = 31 << 20


class Outputs:
    """For each output, keeps the memory of one large result that the caller has dropped with all its views."""

    def __init__(self) -> None:
        self.spare: dict[int, Array] = {}

    def maker(self, index: int, info: TensorInfo) -> Callable[[], Array]:
        if info.nbytes < _LEAST_RECYCLED_BYTES:
            return partial(np.empty, info.shape, info.dtype)
        return partial(self._lend, index, info)

    def _lend(self, index: int, info: TensorInfo) -> Array:
        block = self.spare.pop(index, None)
        if block is None or len(block) != info.nbytes:
            block = allocate(info.nbytes)
        lent = np.frombuffer(block.data, info.dtype)  # through a buffer, so that views hold this and not `block`
        weakref.finalize(lent, _take_back, weakref.ref(self), index, block).atexit = False
        return lent.reshape(info.shape)


def _take_back(lender: weakref.ref[Outputs], index: int, block: Array) -> None:
    if outputs := lender():
        outputs.spare[index] = block
