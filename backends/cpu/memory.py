"""Aligned memory for weights, tables and arenas."""

import math
from threading import Lock

import numpy as np

from graphdsl.nodes import Array, GraphError
from graphdsl.nodes.sizes import round_up

CACHE_LINE = 64
_HUGE_PAGE = 2 << 20


def address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


def allocate(nbytes: int) -> Array:
    """Uninitialised bytes. Where the system offers huge pages, NumPy asks for them from 4 MiB on."""
    alignment = _HUGE_PAGE if nbytes >= _HUGE_PAGE // 2 else CACHE_LINE
    try:
        block = np.empty(round_up(nbytes, alignment) + alignment, np.uint8)
    except (MemoryError, ValueError):
        raise GraphError(f"the network needs {nbytes:,} bytes of memory, which cannot be allocated") from None
    start = -address(block) % alignment
    return block[start : start + nbytes]


class Slabs:
    """Hands out arrays one after another from large blocks, so that small ones share huge pages too."""

    def __init__(self) -> None:
        self._free = np.empty(0, np.uint8)
        self._total = 0
        self._lock = Lock()

    def take(self, *shape: int, dtype: type = np.float32) -> Array:
        nbytes = math.prod(shape) * np.dtype(dtype).itemsize
        with self._lock:
            if len(self._free) < nbytes:
                self._free = allocate(max(nbytes, min(4 * self._total, 32 << 20), 4096))
            taken, self._free = self._free[:nbytes], self._free[round_up(nbytes, CACHE_LINE) :]
            self._total += nbytes
        return taken.view(dtype).reshape(shape)
