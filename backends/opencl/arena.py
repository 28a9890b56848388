"""The device memory of a plan, and kernels bound to it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from graphdsl.cython_kernels.enqueue import Launch
from graphdsl.nodes import TensorInfo

from ..planner import Plan
from ..views import Buffer, Storage
from .device import API, Device
from .kernel import Kernel, Variant
from .programs import Program


@dataclass(frozen=True)
class Compiled:
    """A kernel in its chosen variant, with kernel objects of its own."""

    kernel: Kernel
    variant: Variant
    launches: Sequence[Launch]

    @staticmethod
    def of(kernel: Kernel, variant: Variant, program: Program) -> Compiled:
        launches = [Launch(API, program.int_ptr, *grid) for grid in kernel.build(variant).grids]
        return Compiled(kernel, variant, launches)

    @property
    def scratch_bytes(self) -> int:
        return self.kernel.build(self.variant).scratch_bytes

    def fits(self, device: Device) -> bool:
        # NVIDIA's compiler honours the size that a kernel requires, whatever limit its driver reports.
        return device.is_nvidia or all(launch.fits(device.handle.int_ptr) for launch in self.launches)

    def set_buffer(self, index: int, buffer: cl.MemoryObjectHolder) -> None:
        for launch in self.launches:
            launch.set_buffer(index, buffer.int_ptr)

    def bind(self, buffers: Sequence[cl.MemoryObjectHolder], offsets: Sequence[int], scratch: cl.Buffer) -> None:
        """Set the parameters that `print_arguments` declares. The caller keeps the buffers alive."""
        for index, buffer in enumerate(buffers):
            self.set_buffer(index, buffer)
        for launch in self.launches:
            for index, offset in enumerate(offsets, len(buffers)):
                launch.set_long(index, offset)
        if self.scratch_bytes:
            self.set_buffer(len(buffers) + len(offsets), scratch)


class Ends(NamedTuple):
    """Where one run's inputs and outputs are."""

    inputs: list[Any]
    outputs: list[Any]

    def of(self, storage: Storage) -> Sequence[Any]:
        return self.inputs if storage is Storage.INPUT else self.outputs


class Arena:
    """A buffer for a plan's intermediate tensors, and for each caller at one time, buffers for the ends."""

    def __init__(self, device: Device, plan: Plan) -> None:
        self.device, self._plan = device, plan
        self.memory = device.allocate(plan.arena_bytes)
        self.ends = self._new_ends()
        self._idle_ends = [self.ends]
        self._queues: dict[int, cl.CommandQueue] = {}
        self._lent: set[int] = set()
        self._flags = device.allocate(4 * len(plan.steps))

    def _new_ends(self) -> Ends:
        def allocate(infos: Sequence[TensorInfo]) -> list[cl.Buffer]:
            return [self.device.allocate(info.nbytes, mapped=True) for info in infos]

        return Ends(allocate(self._plan.inputs), allocate(self._plan.outputs))

    @contextmanager
    def lend_ends(self) -> Iterator[tuple[Ends, cl.CommandQueue]]:
        """Buffers, and the queue to fill and read them on. Those of a run that fails may be in use, and are let go.

        A lone caller is quickest on the device's queue. With several, one's transfers overlap another's kernels.
        """
        try:
            ends = self._idle_ends.pop()
        except IndexError:
            ends = self._new_ends()
        self._lent.add(key := id(ends))
        try:
            if (has_company := len(self._lent) > 1) and key not in self._queues:
                self._queues[key] = self.device.new_queue()
            yield ends, self._queues[key] if has_company else self.device.queue
        except BaseException:
            self._queues.pop(key, None)
            raise
        finally:
            self._lent.discard(key)
        self._idle_ends.append(ends)

    def locate(self, buffer: Buffer, ends: Ends | None = None) -> tuple[cl.Buffer, int]:
        """The device's buffer, and the offset in it in bytes."""
        if buffer.constant:
            return self.device.constant(buffer.constant), 0
        if buffer.storage is Storage.ARENA:
            return self.memory, buffer.position
        if buffer.storage is Storage.FLAG:
            return self._flags, 4 * buffer.position
        return (ends or self.ends).of(buffer.storage)[buffer.position], 0

    def lower_flags(self) -> None:
        cl.enqueue_fill_buffer(self.device.queue, self._flags, np.zeros(1, np.int32), 0, self._flags.size)

    def first_flagged_step(self) -> int | None:
        flags = self.device.read(self._flags, np.empty(self._flags.size // 4, np.int32))
        return int(flags.argmax()) if flags.any() else None

    def bind(self, compiled: Compiled, scratch: cl.Buffer) -> None:
        buffers = [self.locate(memory)[0] if memory else self.memory for memory in compiled.kernel.memories]
        views = [argument.view for argument in compiled.kernel.arguments if not argument.is_constant]
        offsets = [self.locate(view.buffer)[1] // view.dtype.itemsize + view.offset for view in views]
        compiled.bind(buffers, offsets, scratch)
