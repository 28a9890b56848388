"""Lays buffers out in one block of memory, from their lifetimes."""

from bisect import bisect, insort
from collections.abc import Sequence

from .views import Buffer, Storage


def lay_out(uses: Sequence[Sequence[Buffer]], alignment: int) -> int:
    """Give a position to each arena buffer among those that each step uses, and return the arena's size.

    The lowest gap that fits is taken, which keeps the memory in use small and warm in the cache.
    """
    last_use = {buffer: time for time, buffers in enumerate(uses) for buffer in buffers}
    gaps = [(0, 2**62)]
    live: dict[Buffer, int] = {}
    size = 0
    for time, buffers in enumerate(uses):
        in_arena = [buffer for buffer in dict.fromkeys(buffers) if buffer.storage is Storage.ARENA]
        for buffer in in_arena:
            if buffer not in live:
                live[buffer] = max(1, -(-buffer.nbytes // alignment)) * alignment
                buffer.position = _take(gaps, live[buffer])
                size = max(size, buffer.position + live[buffer])
        for buffer in in_arena:
            if last_use[buffer] == time:
                _release(gaps, buffer.position, buffer.position + live.pop(buffer))
    return size


def _take(gaps: list[tuple[int, int]], length: int) -> int:
    index = next(index for index, (start, end) in enumerate(gaps) if end - start >= length)
    start, end = gaps[index]
    gaps[index : index + 1] = [(start + length, end)] if start + length < end else []
    return start


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    index = bisect(gaps, (start, end))
    if index < len(gaps) and gaps[index][0] == end:
        end = gaps.pop(index)[1]
    if index and gaps[index - 1][1] == start:
        start = gaps.pop(index - 1)[0]
    insort(gaps, (start, end))
