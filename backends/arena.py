"""Lays buffers out in one block of memory, from their lifetimes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from graphdsl.nodes.sizes import round_up

from .views import Buffer, Storage


@dataclass
class _Slot:
    """Memory that buffers take turns in."""

    size: int = 0
    tenants: list[Buffer] = field(default_factory=list)


def lay_out(uses: Sequence[Sequence[Buffer]], alignment: int) -> int:
    """Give a position to each arena buffer among those that each step uses, and return the arena's size.

    A buffer lies in the middle of its slot. Threads take a tensor's rows in order, so the lower and the upper half
    of a slot then stay in the same cores' caches from one tenant to the next.
    """
    last_use = {buffer: time for time, buffers in enumerate(uses) for buffer in buffers}
    slots: list[_Slot] = []
    free: list[_Slot] = []
    taken: dict[Buffer, _Slot] = {}
    for time, buffers in enumerate(uses):
        in_arena = [buffer for buffer in dict.fromkeys(buffers) if buffer.storage is Storage.ARENA]
        for buffer in in_arena:
            if buffer not in taken:
                if not free:
                    slots.append(_Slot())
                    free.append(slots[-1])
                slot = taken[buffer] = free.pop(_best_fit(free, buffer.nbytes))
                slot.size = max(slot.size, buffer.nbytes)
                slot.tenants.append(buffer)
        free += [taken.pop(buffer) for buffer in in_arena if last_use[buffer] == time]
    start = 0
    for slot in slots:
        for buffer in slot.tenants:
            buffer.position = start + (slot.size - buffer.nbytes) // 2 // alignment * alignment
        start += round_up(max(1, slot.size), alignment)
    return start


def _best_fit(free: Sequence[_Slot], nbytes: int) -> int:
    """Of the slots freed last, which are warm, the one that has to grow least, and then the smallest."""
    recent = range(len(free))[:-9:-1]
    return min(recent, key=lambda index: (max(0, nbytes - free[index].size), free[index].size))
