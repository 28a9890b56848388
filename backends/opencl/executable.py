"""Runs a plan: batches of launches on the device, with any host steps between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import pyopencl as cl

from graphdsl.cython_kernels.enqueue import Batch, Launch
from graphdsl.nodes import Array

from ..executable import Stepwise
from ..limits import require_memory
from ..planner import Plan, Step
from ..views import Storage
from .arena import Arena, Compiled, Ends
from .compiler import compile_kernels
from .device import API, Device
from .device_arrays import DeviceArrays, is_in_place
from .discovery import refuse_forked_child
from .host_steps import read_view, run_on_host
from .kernel import KernelFunction
from .stopwatch import Stopwatch, enqueue_with_events
from .tuner import Tuner

# What has been enqueued cannot be taken back, so a long plan goes in portions, between which Ctrl-C is heard.
_PORTION_FLOPS_PER_UNIT = 1e9
_FLOPS_PER_BYTE = 4


class OpenCLExecutable(Stepwise):
    """Callers share the arena, as one in-order queue runs their plans in turn. Each has its own ends."""

    def __init__(self, device: Device, plan: Plan, tuner: Tuner) -> None:
        end_bytes = sum(info.nbytes for info in (*plan.inputs, *plan.outputs))
        require_memory(plan.arena_bytes + end_bytes, device.handle.global_mem_size)
        self.device, self.plan, self._tuner = device, plan, tuner
        self.functions = [step.function for step in plan.steps]
        self.arena = arena = Arena(device, plan)
        kernels = {
            index: step.function.kernel(step.inputs, *step.outputs)
            for index, step in enumerate(plan.steps)
            if isinstance(step.function, KernelFunction)
        }
        if untuned := tuner.untuned(device.identity, list(kernels.values())):
            tuner.tune(device.identity, untuned, Stopwatch(arena).seconds)
        self.compiled = compile_kernels(device, list(kernels.values()), tuner)
        self._scratch = device.allocate(max((compiled.scratch_bytes for compiled in self.compiled), default=0))
        self.working_bytes = plan.arena_bytes + self._scratch.size
        self._launches: list[Sequence[Launch]] = [()] * len(plan.steps)
        self._uses: dict[tuple[Storage, int], list[tuple[Compiled, int]]] = defaultdict(list)
        self._checks_data = False
        for step, compiled in zip(kernels, self.compiled, strict=True):
            self._bind(step, compiled)
        self._flags_may_be_up = self._checks_data
        self._segments = self._divide_into_segments()
        self._device_arrays = DeviceArrays(arena, plan)
        self._turn = Lock()

    def _bind(self, step: int, compiled: Compiled) -> None:
        for index, memory in enumerate(compiled.kernel.memories):
            if memory and memory.storage in (Storage.INPUT, Storage.OUTPUT):
                self._uses[memory.storage, memory.position].append((compiled, index))
            elif memory and memory.storage is Storage.FLAG:
                memory.position, self._checks_data = step, True
        self.arena.bind(compiled, self._scratch)
        self._launches[step] = compiled.launches

    def _divide_into_segments(self) -> list[Batch | Step]:
        groups: list[list[Launch] | Step] = []
        room = 0.0
        for step, launches in zip(self.plan.steps, self._launches, strict=True):
            if not isinstance(step.function, KernelFunction):
                groups.append(step)
                room = 0
                continue
            if room <= 0:
                portion: list[Launch] = []
                groups.append(portion)
                room = _PORTION_FLOPS_PER_UNIT * self.device.limits.units
            portion += launches
            room -= _work(step)
        return [group if isinstance(group, Step) else Batch(API, group) for group in groups]

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[Any] = ()) -> Sequence[Any]:
        if outputs or not inputs or not all(map(is_in_place, inputs)):
            return self._with_ends(inputs, outputs, self._run)
        # With nothing to copy, a run needs no buffers of its own, and lending them adds microseconds to each call.
        refuse_forked_child()
        with self.device.explaining_errors():
            results, ends = self._device_arrays.in_place(inputs)
            with self._turn:
                self._run_at(ends, self._run)
            self.device.queue.finish()
        return results

    def trace(self, inputs: Sequence[Any], observe: Callable[[int, Sequence[Array]], object]) -> Sequence[Any]:
        twin = OpenCLExecutable(self.device, self.plan, self._tuner)  # so that `observe` may call this one
        return twin._with_ends(inputs, (), partial(twin._run_observed, observe))

    def time_steps(self, inputs: Sequence[Any]) -> Sequence[tuple[float, float]]:
        times: list[tuple[float, float]] = []
        self._with_ends(inputs, (), partial(self._run_timed, times))
        return times

    def _with_ends(self, inputs: Sequence[Any], given: Sequence[Any], run: Callable[[Ends], None]) -> Sequence[Any]:
        refuse_forked_child()
        device, arrays = self.device, self._device_arrays
        with device.explaining_errors(), self.arena.lend_ends() as (own, transfers):
            ends, uploads, on_device = Ends(list(own.inputs), list(own.outputs)), [], False
            for port, x in enumerate(inputs):
                if isinstance(x, np.ndarray):
                    # Letting go of an upload would wait for it.
                    uploads.append(device.start_write(own.inputs[port], x, transfers))
                    continue
                with self._turn:
                    ends.inputs[port], on_device = arrays.readable(x, own.inputs[port]), True

            results = list(given) or [None] * len(own.outputs)
            for port, y in enumerate(results):
                if y is not None:
                    ends.outputs[port] = arrays.writable(y, own.outputs[port], ends.inputs)
                elif on_device:
                    results[port] = y = arrays.new_output(port)
                    ends.outputs[port] = y.base_data or own.outputs[port]

            with self._turn:
                self._run_at(ends, run)
                for y, written in zip(given, ends.outputs, strict=False):
                    if y is not None:
                        arrays.deliver(written, y)
                finished = None if transfers is device.queue else cl.enqueue_marker(device.queue)
            self._collect(results, ends, transfers, finished)
        return results

    def _collect(self, results: list[Any], ends: Ends, transfers: cl.CommandQueue, finished: cl.Event | None) -> None:
        """Wait for the run, and read the results that are for the host, into new arrays where there are none."""
        downloads = []
        for port, info in enumerate(self.plan.outputs):
            if results[port] is None:
                results[port] = np.empty(info.shape, info.dtype)
            if isinstance(results[port], np.ndarray) and results[port].size:
                downloads.append(port)
        if finished:
            finished.wait()
        elif not downloads:  # a read waits by itself
            self.device.queue.finish()
        for port in downloads:
            self.device.read(ends.outputs[port], results[port], queue=transfers)

    def _run_at(self, ends: Ends, run: Callable[[Ends], None]) -> None:
        for (storage, position), uses in self._uses.items():
            for compiled, index in uses:
                compiled.set_buffer(index, ends.of(storage)[position])
        # A run that returns has seen every flag down, so they need lowering only at first and after a failure.
        if self._flags_may_be_up:
            self.arena.lower_flags()
        self._flags_may_be_up = self._checks_data
        run(ends)
        self._flags_may_be_up = False

    def _run(self, ends: Ends) -> None:
        queue, under_way = self.device.queue, None
        for segment in self._segments:
            if isinstance(segment, Step):
                self._refuse_bad_data()
                run_on_host(self.arena, segment, ends)
                continue
            segment.enqueue(queue.int_ptr)
            if segment is not self._segments[-1]:
                before, under_way = under_way, cl.enqueue_marker(queue)
                if before:
                    before.wait()
        self._refuse_bad_data()

    def _run_observed(self, observe: Callable[[int, Sequence[Array]], object], ends: Ends) -> None:
        for index, (step, launches) in enumerate(zip(self.plan.steps, self._launches, strict=True)):
            if isinstance(step.function, KernelFunction):
                Batch(API, launches).enqueue(self.device.queue.int_ptr)
                self._refuse_bad_data()
            else:
                run_on_host(self.arena, step, ends)
            declared = zip(step.outputs, step.function.outputs, strict=True)
            observe(index, [read_view(self.arena, view, ends).astype(y.dtype, order="C") for view, y in declared])

    def _run_timed(self, times: list[tuple[float, float]], ends: Ends) -> None:
        queue, spans = self.device.new_queue(profiling=True), []
        self.device.queue.finish()
        for step, launches in zip(self.plan.steps, self._launches, strict=True):
            if isinstance(step.function, KernelFunction):
                spans.append([event for launch in launches for event in enqueue_with_events(launch, queue)])
                continue
            (before := cl.enqueue_marker(queue)).wait()
            self._refuse_bad_data()
            run_on_host(self.arena, step, ends)
            self.device.queue.finish()
            spans.append([before, cl.enqueue_marker(queue)])
        queue.finish()
        self._refuse_bad_data()
        origin = spans[0][0].profile.start if spans else 0
        times += [(1e-9 * (s[0].profile.start - origin), 1e-9 * (s[-1].profile.end - origin)) for s in spans]

    def _refuse_bad_data(self) -> None:
        if self._checks_data and (flagged := self.arena.first_flagged_step()) is not None:
            raise self.functions[flagged].refusal()


def _work(step: Step) -> int:
    function = step.function
    moved = sum(view.size * view.dtype.itemsize for view in (*step.inputs, *step.outputs))
    return function.flops + _FLOPS_PER_BYTE * moved
