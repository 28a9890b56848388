"""New arrays for a plan's outputs."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from graphdsl.nodes import Array, TensorInfo

from .memory import allocate

# The C library returns such blocks to the system, and clearing their pages anew takes longer than filling them.
_LEAST_RECYCLED_BYTES = 31 << 20


def output_maker(info: TensorInfo) -> Callable[[], Array]:
    return _Recycler(info) if info.nbytes >= _LEAST_RECYCLED_BYTES else partial(np.empty, info.shape, info.dtype)


class _Recycler:
    """Keeps the memory of one result that the caller has dropped, with all its views, for the next."""

    def __init__(self, info: TensorInfo) -> None:
        self._info = info
        self.spare: deque[Array] = deque(maxlen=1)

    def __call__(self) -> Array:
        try:
            block = self.spare.pop()
        except IndexError:
            block = allocate(self._info.nbytes)
        lent = np.frombuffer(block.data, self._info.dtype)  # through a buffer, so that views hold this and not `block`
        weakref.finalize(lent, _take_back, weakref.ref(self), block).atexit = False
        return lent.reshape(self._info.shape)


def _take_back(lender: weakref.ref[_Recycler], block: Array) -> None:
    if recycler := lender():
        recycler.spare.append(block)
