"""Host memory that a discrete GPU reads by itself: several times faster, and while the host goes on."""

from __future__ import annotations

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any, NamedTuple, cast

import numpy as np
import pyopencl as cl

from graphdsl.nodes import Array

_SMALLEST_BLOCK, _MOST_BYTES = 2**12, 2**28
_COPIERS, LEAST_FOR_COPIERS = 4, 2**22  # one core copies at a fifth of the speed of the bus


class _Block(NamedTuple):
    memory: Array
    interface: dict[str, Any]


class PinnedMemory:
    """Pinning takes milliseconds, so blocks are kept. They cannot be paged out, so their total is bounded."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue, self._room, self._growing = queue, _MOST_BYTES, Lock()
        self._idle: dict[int, list[_Block]] = defaultdict(list)
        self._copiers = ThreadPoolExecutor(_COPIERS - 1, "graphdsl-copy")

    def copy(self, array: Array) -> Array | None:
        """A row-major copy, whose block is used again once nothing refers to it. None if there is no room."""
        size = max(1 << (array.nbytes - 1).bit_length(), _SMALLEST_BLOCK)
        idle = self._idle[size]
        try:
            block = idle.pop()
        except IndexError:
            if (memory := self._pin(size)) is None:
                return None
            block = _Block(memory, memory.__array_interface__)
        copy = np.ndarray(array.shape, array.dtype, np.asarray(_Loan(block, idle)))
        if array.nbytes < LEAST_FOR_COPIERS:
            copy[...] = array
        else:
            self._copy_in_parts(copy, array)
        return copy

    def _pin(self, size: int) -> Array | None:
        with self._growing:
            if size > self._room:
                return None
            try:
                buffer = cl.Buffer(self._queue.context, cl.mem_flags.READ_ONLY | cl.mem_flags.ALLOC_HOST_PTR, size)
                memory, _ = cl.enqueue_map_buffer(self._queue, buffer, cl.map_flags.WRITE, 0, (size,), np.dtype("u1"))
            except cl.Error:
                self._room = 0
                return None
            self._room -= size
            return cast(Array, memory)

    def _copy_in_parts(self, copy: Array, array: Array) -> None:
        axis = next((axis for axis, size in enumerate(array.shape) if size >= _COPIERS), 0)
        own, *others = zip(*(np.array_split(each, _COPIERS, axis) for each in (copy, array)), strict=True)
        try:
            under_way = [self._copiers.submit(np.copyto, *part) for part in others]
        except RuntimeError:  # pools take no work once the main thread has ended
            under_way, own = [], (copy, array)
        np.copyto(*own)
        for part in under_way:
            part.result()


def is_pinned(array: Array) -> bool:
    return isinstance(getattr(array.base, "base", None), _Loan) and array.flags.c_contiguous


class _Loan:
    """The base of an array in a block, which it hands back when the array and its views have gone."""

    def __init__(self, block: _Block, idle: list[_Block]) -> None:
        self._block, self._idle, self.__array_interface__ = block, idle, block.interface

    def __del__(self) -> None:
        self._idle.append(self._block)
