"""An OpenCL device in use: its queue, its memory, and the programs built for it."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from graphdsl.cython_kernels.enqueue import Api, Batch, DriverError, Launch
from graphdsl.nodes import Array, Constant, GraphError

from . import hopper
from .limits import Limits
from .pinned import LEAST_FOR_COPIERS, PinnedMemory, is_pinned
from .programs import Program, ProgramCache
from .shutdown import in_driver
from .source import ON_CODES, define, read_files

_NVIDIA = 0x10DE
_DOT_EXTENSIONS = {"cl_khr_integer_dot_product": "KHR_DOT", "cl_arm_integer_dot_product_int8": "ARM_DOT"}
_RESERVED_LOCAL_BYTES = 32  # some drivers keep a few for themselves
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


def _address_of(name: str) -> int | None:
    """Where pyopencl's own calls go: to a preloaded library if there is one, or else to the one that it links."""
    function = getattr(ctypes.CDLL(None), name, None) or getattr(ctypes.CDLL(_cl.__file__), name)
    return ctypes.cast(function, ctypes.c_void_p).value


API = Api(_address_of)


class Device:
    def __init__(self, queue: cl.CommandQueue) -> None:
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise GraphError("the OpenCL queue must run its commands in order, but this one is out-of-order")
        self.queue, self.context, self.handle = queue, queue.context, queue.device
        handle = self.handle
        self.name = handle.name.strip()
        self.identity = f"{self.name} | {handle.platform.version.strip()} | {handle.driver_version.strip()}"
        self.is_nvidia = handle.vendor_id == _NVIDIA
        self.shares_memory = bool(handle.host_unified_memory)
        self._programs = ProgramCache(self.context, handle, self.identity)
        self._pinned = PinnedMemory(self.new_queue())
        self._constants: WeakKeyDictionary[Constant, cl.Buffer] = WeakKeyDictionary()
        # Mali has no local memory of its own, and on Adreno, which also shares the host's, it does not pay.
        has_fast_local = handle.local_mem_type == cl.device_local_mem_type.LOCAL and not self.shares_memory
        ptx = self.is_nvidia and self._builds("ptx", PTX=1)
        self.limits = Limits(
            units=handle.max_compute_units,
            group_size=min(handle.max_work_group_size, handle.max_work_item_sizes[0]),
            local_bytes=handle.local_mem_size - _RESERVED_LOCAL_BYTES,
            buffer_bytes=handle.max_mem_alloc_size,
            ptx=ptx,
            hopper=ptx and self._runs_hopper_probe(),
            dot_product=self._find_dot_product(),
            doubles=bool(handle.double_fp_config),
            denormals=bool(handle.single_fp_config & cl.device_fp_config.DENORM),
            exact_division=bool(handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
            style=None if has_fast_local or self.is_nvidia else "registers",
        )

    def _runs_hopper_probe(self) -> bool:
        """Building is not enough: a driver might drop the hidden instructions, or refuse the memory at the launch."""
        if (self.handle.compute_capability_major_nv, self.handle.compute_capability_minor_nv) != (9, 0):
            return False
        queue, answer = self.new_queue(), cl.Buffer(self.context, cl.mem_flags.READ_WRITE, 4)
        try:
            program = self._probe("hopper", GROUP_SIZE=128, LOCAL_BYTES=hopper.LOCAL_BYTES)
            launch = Launch(API, program.int_ptr, "probe_hopper", 1, 128)
            launch.set_buffer(0, answer.int_ptr)
            Batch(API, [launch]).enqueue(queue.int_ptr)
            return bool(self.read(answer, np.zeros(1, np.uint32), queue=queue)[0] == 1)
        except (cl.Error, DriverError):
            return False

    def _find_dot_product(self) -> str | None:
        listed = [name for extension, name in _DOT_EXTENSIONS.items() if extension in self.handle.extensions.split()]
        candidates = ["PTX_DOT", *listed] if self.is_nvidia else listed
        return next((name for name in candidates if self._builds("dot", DOT_PRODUCT=name)), None)

    def _builds(self, file: str, **definitions: object) -> bool:
        """Whether the compiler accepts the file's probe."""
        try:
            self._probe(file, **definitions)
        except cl.Error:
            return False
        return True

    def _probe(self, file: str, **definitions: object) -> Program:
        head = define({"LANES": 1, "GROUP_SIZE": 32, "PROBE": 1, **definitions})
        return self._programs.build(head + read_files("lanes", file))

    def build(self, sources: Iterable[str]) -> dict[str, Program]:
        head = define({"PTX": self.limits.ptx, "DOT_PRODUCT": self.limits.dot_product or 0})
        exact = self.limits.exact_division
        return {
            source: self._programs.build(head + source, exact and ON_CODES in source)
            for source in dict.fromkeys(sources)
        }

    def allocate(self, nbytes: int, *, mapped: bool = False) -> cl.Buffer:
        if nbytes > self.limits.buffer_bytes:
            raise GraphError(
                f"out of device memory: {nbytes:,} bytes are needed in one buffer, "
                f"and {self.name} allows {self.limits.buffer_bytes:,}"
            )
        placement = cl.mem_flags.ALLOC_HOST_PTR if mapped and self.shares_memory else 0
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE | placement, max(nbytes, 1))

    def constant(self, constant: Constant) -> cl.Buffer:
        """The one copy on the device, which lasts as long as the constant does."""
        if (buffer := self._constants.get(constant)) is None:
            buffer = self.allocate(constant.value.nbytes)
            self.write(buffer, constant.value)
            buffer = self._constants.setdefault(constant, buffer)
        return buffer

    def new_queue(self, *, profiling: bool = False) -> cl.CommandQueue:
        properties: Any = cl.command_queue_properties.PROFILING_ENABLE if profiling else 0
        return cl.CommandQueue(self.context, self.handle, properties)

    def write(self, buffer: cl.Buffer, array: Array, offset: int = 0, queue: cl.CommandQueue | None = None) -> None:
        """Store `array` in row-major order. The caller may change it as soon as this returns."""
        queue = queue or self.queue
        if array.size and self.shares_memory:
            with _mapped(queue, buffer, offset, array, cl.map_flags.WRITE_INVALIDATE_REGION) as memory:
                memory[...] = array
        elif array.size:
            cl.enqueue_copy(queue, buffer, np.ascontiguousarray(array), dst_offset=offset)
        self._hand_back(queue)

    def start_write(self, buffer: cl.Buffer, array: Array, queue: cl.CommandQueue) -> cl.Event | None:
        """Like `write`, but it may return while a pinned copy is on its way. Letting go of the event waits for that.

        The driver makes such a copy by itself, which only several threads can beat.
        """
        pinned = array if is_pinned(array) else self.pinned_copy(array) if array.nbytes >= LEAST_FOR_COPIERS else None
        if pinned is None:
            self.write(buffer, array, queue=queue)
            return None
        arrival: cl.Event = cl.enqueue_copy(queue, buffer, pinned, is_blocking=False)
        self._hand_back(queue)
        return arrival

    def pinned_copy(self, array: Array) -> Array | None:
        """None where that would gain nothing, or there is no room."""
        return self._pinned.copy(array) if array.size and not self.shares_memory else None

    def read(self, buffer: cl.Buffer, array: Array, offset: int = 0, queue: cl.CommandQueue | None = None) -> Array:
        """Fill a contiguous array, once the queue's earlier commands have finished."""
        queue = queue or self.queue
        if array.size and self.shares_memory:
            with _mapped(queue, buffer, offset, array, cl.map_flags.READ) as memory:
                array[...] = memory
        elif array.size:
            cl.enqueue_copy(queue, array, buffer, src_offset=offset)
        self._hand_back(queue)
        return array

    def _hand_back(self, queue: cl.CommandQueue) -> None:
        """Kernels may use a buffer only once another queue is done with it, and a blocking call may return sooner."""
        if queue is not self.queue:
            queue.finish()

    def check_array(self, array: Any) -> None:
        if array.context != self.context:
            raise GraphError("a pyopencl array must belong to the network's context: create it on `network.queue`")
        if array.size and not isinstance(array.base_data, cl.MemoryObjectHolder):
            raise GraphError(f"a pyopencl array must be stored in a buffer, got a {type(array.base_data).__name__}")
        if math.gcd(array.offset, *array.strides) % array.dtype.itemsize:
            raise GraphError(f"a pyopencl array must be aligned, got offset {array.offset} and strides {array.strides}")

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Most drivers allocate on first use, so any call may be the one that runs out of memory."""
        try:
            with in_driver():
                yield
        except (cl.Error, DriverError) as error:
            problem = "out of device memory" if error.code in _OUT_OF_MEMORY else "OpenCL failed"
            raise GraphError(f"{problem} on {self.name}: {error}") from error


@contextmanager
def _mapped(queue: cl.CommandQueue, buffer: cl.Buffer, offset: int, like: Array, flags: Any) -> Iterator[Array]:
    memory, _ = cl.enqueue_map_buffer(queue, buffer, flags, offset, (like.size,), like.dtype)
    try:
        yield memory.reshape(like.shape)
    finally:
        memory.base.release(queue)


def open_device(chosen: cl.Device | cl.CommandQueue) -> Device:
    try:
        return Device(chosen) if isinstance(chosen, cl.CommandQueue) else _shared_device(chosen)
    except cl.Error as error:
        raise GraphError(f"cannot open the OpenCL device {chosen}: {error}") from error


@cache
def _shared_device(handle: cl.Device) -> Device:
    """Networks on one device share a queue, so that one's results can be another's inputs."""
    return Device(cl.CommandQueue(cl.Context([handle])))
