"""The device memory of a plan, and kernels bound to it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pyopencl as cl

from graphdsl.cython_kernels.enqueue import Launch
from graphdsl.nodes import TensorInfo

from ..planner import Plan
from ..views import Buffer, Storage, View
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

    def set_buffer(self, operand: int, buffer: cl.MemoryObjectHolder) -> None:
        for launch in self.launches:
            launch.set_buffer(2 * operand, buffer.int_ptr)

    def bind(self, places: Sequence[tuple[cl.MemoryObjectHolder, int]], scratch: cl.Buffer) -> None:
        """Give each operand a buffer and an offset in elements. The caller keeps the buffers alive."""
        for operand, (buffer, offset) in enumerate(places):
            self.set_buffer(operand, buffer)
            for launch in self.launches:
                launch.set_long(2 * operand + 1, offset)
        self.set_buffer(len(places), scratch)


class Arena:
    """A buffer for a plan's intermediate tensors, and one for each of its inputs and outputs."""

    def __init__(self, device: Device, plan: Plan) -> None:
        self.device = device
        self.memory = device.allocate(plan.arena_bytes)
        self.inputs, self.outputs = (list(map(self._allocate, infos)) for infos in (plan.inputs, plan.outputs))

    def _allocate(self, info: TensorInfo) -> cl.Buffer:
        return self.device.allocate(info.size * info.dtype.itemsize, mapped=True)

    def locate(self, buffer: Buffer) -> tuple[cl.Buffer, int]:
        """The device's buffer, and the offset in it in bytes."""
        if buffer.constant:
            return self.device.constant(buffer.constant), 0
        if buffer.storage is Storage.ARENA:
            return self.memory, buffer.position
        return (self.inputs if buffer.storage is Storage.INPUT else self.outputs)[buffer.position], 0

    def bind(self, compiled: Compiled, scratch: cl.Buffer) -> None:
        compiled.bind(list(map(self._place, compiled.kernel.views)), scratch)

    def _place(self, view: View) -> tuple[cl.Buffer, int]:
        buffer, start = self.locate(view.buffer)
        return buffer, start // view.dtype.itemsize + view.offset
