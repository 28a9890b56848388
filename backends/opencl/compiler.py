"""Chooses each kernel's variant, by the tuner or else by the cost model, and builds it."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

import numpy as np
import pyopencl as cl

from graphdsl.nodes import UnsupportedError

from .arena import Arena, Compiled
from .device import Device
from .kernel import Kernel, Variant
from .tuner import Tuner

_TIMED_RUNS = 7
_LAUNCH_GAP = 1.5e-6
"""Seconds that each launch costs beyond the time that its event reports."""


def compile_kernels(device: Device, kernels: Sequence[Kernel], tuner: Tuner) -> list[Compiled]:
    choices = [[tuner.choice(device.identity, kernel) or kernel.variants[0], *kernel.variants] for kernel in kernels]
    sources = [kernel.source(variants[0]) for kernel, variants in zip(kernels, choices, strict=True)]
    programs = device.build(sources)
    compiled = []
    for kernel, (first, *others), source in zip(kernels, choices, sources, strict=True):
        attempt = Compiled.of(kernel, first, programs[source])
        # Only the compiler knows whether a variant's registers leave room for its work group.
        while not attempt.fits(device):
            if not others:
                raise UnsupportedError(f"no variant of the {kernel.file} kernel fits a work group of {device.name}")
            (attempt,) = compile_variants(device, kernel, [others.pop(0)])
        compiled.append(attempt)
    return compiled


def compile_variants(device: Device, kernel: Kernel, variants: Sequence[Variant]) -> list[Compiled]:
    sources = list(map(kernel.source, variants))
    programs = device.build(sources)
    return [Compiled.of(kernel, variant, programs[source]) for variant, source in zip(variants, sources, strict=True)]


class Stopwatch:
    """Times kernels in an arena that nothing else is using."""

    def __init__(self, arena: Arena) -> None:
        self.arena, self.device = arena, arena.device
        self.queue = cl.CommandQueue(
            self.device.context, self.device.handle, cl.command_queue_properties.PROFILING_ENABLE
        )
        for buffer in arena.memory, *arena.inputs:
            # An ordinary number as float32 and as float16; zeros and NaNs can run at other speeds.
            cl.enqueue_fill_buffer(self.queue, buffer, np.uint8(0x3B), 0, buffer.size)

    def seconds(self, kernel: Kernel, variants: Sequence[Variant]) -> list[float]:
        """How long each variant takes, which is for ever if it does not fit the device."""
        candidates = compile_variants(self.device, kernel, variants)
        scratch = self.device.allocate(max(compiled.scratch_bytes for compiled in candidates))
        for compiled in candidates:
            self.arena.bind(compiled, scratch)
        self.device.queue.finish()
        return [self._time(compiled) if compiled.fits(self.device) else np.inf for compiled in candidates]

    def _time(self, compiled: Compiled) -> float:
        runs = [
            [
                cl.Event.from_int_ptr(launch.enqueue_with_event(self.queue.int_ptr), False)
                for launch in compiled.launches
            ]
            for _ in range(_TIMED_RUNS)
        ]
        self.queue.finish()
        return statistics.median(
            sum((event.profile.end - event.profile.start) * 1e-9 + _LAUNCH_GAP for event in run) for run in runs
        )
