"""Lets pyopencl arrays stand in for the arena's inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pyopencl.tools as cl_tools

from graphdsl.cython_kernels.enqueue import Batch
from graphdsl.nodes import Array, Shape

from ..planner import Plan
from ..views import Buffer, Storage, View, row_major
from .arena import Arena, Compiled, Ends
from .compiler import compile_kernels
from .device import API, Device
from .elementwise import copy_kernel
from .tuner import Tuner

_KEPT_COPIES = 16
_COMPLETE = cl.command_execution_status.COMPLETE


class DeviceArrays:
    def __init__(self, arena: Arena, plan: Plan) -> None:
        self.device = device = arena.device
        self._compiled_copy = lru_cache(_KEPT_COPIES)(partial(_compile_copy, device))
        # Allocating from the driver takes longer than running a small network.
        pool = cl_tools.MemoryPool(cl_tools.ImmediateAllocator(device.queue))
        self._models = [
            cl_array.Array(device.queue, info.shape, info.dtype, allocator=pool, data=buffer)
            for info, buffer in zip(plan.outputs, arena.ends.outputs, strict=True)
        ]

    def new_output(self, port: int) -> Any:
        return cl_array.empty_like(self._models[port])

    def in_place(self, inputs: Sequence[Any]) -> tuple[list[Any], Ends]:
        """New results, and the ends of a run from arrays that are all `is_in_place`."""
        results, ends = list(map(cl_array.empty_like, self._models)), Ends([], [])
        for array in inputs:
            _wait_for(array, self.device.queue)
            ends.inputs.append(array.base_data)
        for result, model in zip(results, self._models, strict=True):
            ends.outputs.append(result.base_data or model.base_data)  # an empty result has no buffer
        return results, ends

    def readable(self, array: Any, spare: cl.Buffer) -> cl.MemoryObjectHolder:
        """The array's own buffer if kernels can read it as it is, or else `spare` with a dense copy."""
        if not array.size:
            return spare
        _wait_for(array, self.device.queue)
        if _is_plain(array):
            buffer: cl.MemoryObjectHolder = array.base_data
            return buffer
        self._copy(array, spare, into_array=False)
        return spare

    def writable(self, array: Any, spare: cl.Buffer, inputs: Sequence[cl.MemoryObjectHolder]) -> Any:
        """Where kernels should write what is meant for `array`, on the host or the device."""
        if isinstance(array, np.ndarray) or not array.size:
            return spare
        _wait_for(array, self.device.queue)
        is_input = _whole_buffer(array.base_data) in map(_whole_buffer, inputs)
        return array.base_data if _is_plain(array) and not is_input else spare

    def deliver(self, written: Any, array: Any) -> None:
        """Bring a result into a device array, unless it is there."""
        if not isinstance(array, np.ndarray) and array.size and written is not array.base_data:
            self._copy(array, written, into_array=True)

    def _copy(self, array: Any, dense: cl.Buffer, into_array: bool) -> None:
        item, direction = array.dtype.itemsize, -1 if into_array else 1
        copy = self._compiled_copy(array.dtype, array.shape, tuple(s // item for s in array.strides), direction)
        copy.bind([array.base_data, dense][::direction], [array.offset // item, 0][::direction], dense)
        Batch(API, copy.launches).enqueue(self.device.queue.int_ptr)


def snapshot(device: Device, array: Any) -> Any:
    """The same view of a copy of the bytes that the array spans."""
    if not array.size:
        return array
    _wait_for(array, device.queue)
    outline = _outline(array)
    first, (low, high) = outline.ctypes.data, np.lib.array_utils.byte_bounds(outline)
    with device.explaining_errors():
        copy = device.allocate(high - low)
        source = {"src_offset": array.offset - (first - low), "byte_count": high - low}
        cl.enqueue_copy(device.queue, copy, array.base_data, **source).wait()
    return cl_array.Array(device.queue, array.shape, array.dtype, data=copy, offset=first - low, strides=array.strides)


def _wait_for(array: Any, queue: cl.CommandQueue) -> None:
    if array.queue is not None and array.queue != queue:
        array.queue.finish()
    # An array keeps its events long after they are complete, and a barrier costs as much as several launches.
    if pending := [event for event in array.events if event.command_execution_status != _COMPLETE]:
        cl.enqueue_barrier(queue, pending)


def _whole_buffer(buffer: cl.MemoryObjectHolder) -> int:
    """What a buffer and its sub-buffers have in common."""
    parent: Any = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    return int((parent or buffer).int_ptr)


def overlap(a: Any, b: Any) -> bool:
    """Whether two device arrays may have an element in common."""
    if not a.size or not b.size or _whole_buffer(a.base_data) != _whole_buffer(b.base_data):
        return False
    return bool(np.shares_memory(_outline(a), _outline(b)))


def _outline(array: Any) -> Array:
    """A host array with the same addresses, counted from an arbitrary one. Its elements must not be touched."""
    start = 1 + array.base_data.get_info(cl.mem_info.OFFSET) + array.offset
    interface = {"shape": array.shape, "typestr": array.dtype.str, "strides": array.strides, "data": (start, True)}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}))


def is_in_place(array: Any) -> bool:
    """Whether it is a device array that kernels can use as it is."""
    return bool(not isinstance(array, np.ndarray) and array.size and _is_plain(array))


def _is_plain(array: Any) -> bool:
    # Memory that the user supplied need not be aligned for vector loads.
    return array.flags.c_contiguous and not array.offset and not array.base_data.flags & cl.mem_flags.USE_HOST_PTR


def _compile_copy(device: Device, dtype: np.dtype[Any], shape: Shape, strides: Shape, direction: int) -> Compiled:
    """From strided to dense memory, or back for the direction -1."""
    odd_offset = 1  # the real one is given at each run, so the kernel may not rely on alignment
    strided = View(Buffer(Storage.INPUT, 0), dtype, shape, strides, odd_offset)
    dense = View.dense(Buffer(Storage.OUTPUT, 0), dtype, shape, row_major(len(shape)))
    return compile_kernels(device, [copy_kernel(device.limits, *[strided, dense][::direction])], Tuner(None))[0]
