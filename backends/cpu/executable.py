"""A plan, prepared and ready to run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, groupby, pairwise, zip_longest
from typing import TypeAlias

import numpy as np

from graphdsl.cython_kernels import arguments
from graphdsl.cython_kernels.runner import LANE_OVERHEAD, Runner, Shortcut, clock
from graphdsl.nodes import Array, GraphError
from graphdsl.nodes.sizes import round_up

from ..executable import Stepwise
from ..function import HostFunction
from ..limits import require_memory
from ..planner import Plan, Step
from ..views import View
from .device import Device
from .kernel_function import KernelFunction, Launch, Linker, dense_array
from .memory import allocate

_LANES_APART = 4096  # prefetchers stay within such a block, whatever the size of a page
_LONGEST_TASK_CYCLES = 50_000_000  # a run can be interrupted only between tasks

_Buffers: TypeAlias = tuple[Array, ...]
"""The threads' scratch, the arena, the inputs and the outputs."""


class CpuExecutable(Stepwise):
    """Holds the weights once, and working memory for each of the runs that have been under way at one time."""

    def __init__(self, plan: Plan, device: Device) -> None:
        end_bytes = [info.nbytes for info in (*plan.inputs, *plan.outputs)]
        require_memory(plan.arena_bytes + sum(end_bytes))
        self.plan, self.functions = plan, [step.function for step in plan.steps]
        self._linker = Linker(len(plan.inputs))
        self.launches = [_prepare(step, self._linker) for step in plan.steps]
        scratch = max((launch.scratch_bytes for launch in self.launches if launch), default=0)
        lane_bytes = round_up(LANE_OVERHEAD + scratch, _LANES_APART)
        self._sizes = lane_bytes * device.threads, plan.arena_bytes
        self.working_bytes = sum(self._sizes)
        require_memory(self.working_bytes + sum(end_bytes))
        packed = [_pack(launch, device) if launch else [None] for launch in self.launches]
        self._starts = [0, *accumulate(map(len, packed))]
        self._runner = Runner([*chain(*packed)], [*self._sizes, *end_bytes], lane_bytes, device.threads, device.cores)
        self._segments: list[tuple[int, int]] = []
        for is_native, group in groupby(range(len(packed)), lambda index: bool(self.launches[index])):
            steps = list(group)
            self._segments += [(steps[0], steps[-1] + 1)] if is_native else [(step, step + 1) for step in steps]
        self._outputs = [device.outputs.maker(index, info) for index, info in enumerate(plan.outputs)]
        self._idle_memory = [self._new_memory()]
        self._refusals: list[Callable[[], Exception]] = [
            function.refusal for function, own in zip(self.functions, packed, strict=True) for _ in own
        ]
        if all(self.launches):
            ends = [(info.shape, info.dtype) for info in plan.inputs], self._outputs
            self.shortcut = Shortcut(self._runner, *ends, self._idle_memory, self._refusals, self._linker).attempt

    def __call__(self, inputs: Sequence[Array], outputs: Sequence[Array | None] = ()) -> Sequence[Array]:
        return self._with_buffers(inputs, outputs, self._run)

    def trace(self, inputs: Sequence[Array], observe: Callable[[int, Sequence[Array]], object]) -> Sequence[Array]:
        def watch(buffers: _Buffers) -> None:
            for index, step in enumerate(self.plan.steps):
                self._run_steps(buffers, index, index + 1)
                observe(index, [np.array(self._array(view, buffers), order="C") for view in step.outputs])

        return self._with_buffers(inputs, (), watch)

    def time_steps(self, inputs: Sequence[Array]) -> Sequence[tuple[float, float]]:
        times = np.zeros(self._starts[-1] + 1)

        def run(buffers: _Buffers) -> None:
            times[0] = clock()
            for begin, end in self._segments:
                self._run_steps(buffers, begin, end, times)
                times[self._starts[end]] = clock()

        self._with_buffers(inputs, (), run)
        return list(pairwise(times[self._starts].tolist()))

    def _with_buffers(
        self, inputs: Sequence[Array], given: Sequence[Array | None], run: Callable[[_Buffers], None]
    ) -> Sequence[Array]:
        try:
            outputs = [make() if y is None else y for make, y in zip_longest(self._outputs, given)]
        except MemoryError as error:
            raise GraphError(f"there is no memory for the outputs: {error}") from None
        try:
            memory = self._idle_memory.pop()
        except IndexError:
            memory = self._new_memory()
        run((*memory, *map(dense_array, inputs), *outputs))
        self._idle_memory.append(memory)
        return outputs

    def _run(self, buffers: _Buffers) -> None:
        for begin, end in self._segments:
            self._run_steps(buffers, begin, end)

    def _run_steps(self, buffers: _Buffers, begin: int, end: int, finish_times: Array | None = None) -> None:
        """Native steps, or a single one in Python."""
        if self.launches[begin] is None:
            self._run_on_host(self.plan.steps[begin], buffers)
        elif (first_bad := self._runner.run(buffers, self._starts[begin], self._starts[end], finish_times)) >= 0:
            raise self._refusals[first_bad]()

    def _run_on_host(self, step: Step, buffers: _Buffers) -> None:
        assert isinstance(step.function, HostFunction)
        inputs = [self._array(view, buffers) for view in step.inputs]
        for array in inputs:
            array.flags.writeable = False
        step.function.run(inputs, [self._array(view, buffers) for view in step.outputs])

    def _array(self, view: View, buffers: _Buffers) -> Array:
        if view.buffer.constant:
            return view.array(dense_array(view.buffer.constant.value))
        slot, offset = self._linker.slot_and_offset(view)
        return view.array(buffers[slot - 1].reshape(-1).view(np.uint8)[offset:])

    def _new_memory(self) -> list[Array]:
        return np.split(allocate(sum(self._sizes)), self._sizes[:1])


def _prepare(step: Step, linker: Linker) -> Launch | None:
    if isinstance(step.function, KernelFunction):
        return step.function.prepare(linker, step.inputs, *step.outputs)
    return None


def _pack(launch: Launch, device: Device) -> Sequence[tuple[int, bytes, int, int, int] | None]:
    struct = launch.struct or launch.kernel
    if launch.family:
        family = device.family(launch.family)
        kernel, pack = family.kernels[launch.kernel], getattr(family, f"pack_{struct}")
    else:
        kernel, pack = device.kernels[launch.kernel], getattr(arguments, struct)
    tasks = max(device.tasks(launch.cycles, launch.units, launch.grain), int(launch.cycles / _LONGEST_TASK_CYCLES))
    fields = pack(launch.fields)
    return [(kernel, fields, phase * launch.units, launch.units, tasks) for phase in range(launch.phases)]
