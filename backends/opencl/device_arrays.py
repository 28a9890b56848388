"""Lets pyopencl arrays stand in for the arena's inputs and outputs."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pyopencl.tools as cl_tools

from graphdsl.cython_kernels.enqueue import Batch
from graphdsl.nodes import Shape

from ..planner import Plan
from ..views import Buffer, Storage, View, row_major
from .arena import Arena, Compiled
from .compiler import compile_kernels
from .device import API, Device
from .elementwise import copy_kernel
from .tuner import Tuner

_KEPT_GATHERS = 16


class DeviceArrays:
    def __init__(self, arena: Arena, plan: Plan) -> None:
        self.device = device = arena.device
        self._gather = lru_cache(_KEPT_GATHERS)(partial(_compile_gather, device))
        # Allocating from the driver takes longer than running a small network.
        pool = cl_tools.MemoryPool(cl_tools.ImmediateAllocator(device.queue))
        self._models = [
            cl_array.Array(device.queue, info.shape, info.dtype, allocator=pool, data=buffer)
            for info, buffer in zip(plan.outputs, arena.outputs, strict=True)
        ]

    def new_outputs(self) -> list[cl_array.Array]:
        return [cl_array.empty_like(model) for model in self._models]

    def readable(self, array: Any, spare: cl.Buffer) -> cl.MemoryObjectHolder:
        """The array's own buffer if kernels can read it as it is, or else `spare` with a dense copy."""
        queue = self.device.queue
        if not array.size:
            return spare
        if array.queue is not None and array.queue != queue:
            array.queue.finish()
        if array.events:
            cl.enqueue_barrier(queue, array.events)
        buffer: cl.MemoryObjectHolder = array.base_data
        # Memory that the user supplied need not be aligned for vector loads.
        if array.flags.c_contiguous and not array.offset and not buffer.flags & cl.mem_flags.USE_HOST_PTR:
            return buffer
        item = array.dtype.itemsize
        gather = self._gather(array.dtype, array.shape, tuple(stride // item for stride in array.strides))
        gather.bind([buffer, spare], [array.offset // item, 0], spare)
        Batch(API, gather.launches).enqueue(queue.int_ptr)
        return spare


def _compile_gather(device: Device, dtype: np.dtype[Any], shape: Shape, strides: Shape) -> Compiled:
    odd_offset = 1  # the real one is given at each run, so the kernel may not rely on alignment
    source = View(Buffer(Storage.INPUT, 0), dtype, shape, strides, odd_offset)
    kernel = copy_kernel(
        device.limits, source, View.dense(Buffer(Storage.OUTPUT, 0), dtype, shape, row_major(len(shape)))
    )
    return compile_kernels(device, [kernel], Tuner(None))[0]
