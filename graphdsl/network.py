"""A finalized graph, ready to run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from graphdsl.backends import Backend, create_backend
from graphdsl.mutators import Mutator, Report
from graphdsl.nodes import Array, Graph, GraphError, TensorInfo, checks
from graphdsl.nodes.outline import FreeSizeError

from .collector import collector_paused
from .inspection import Picture, Profile, Summary, Workload, summarize_plan, workloads_of
from .inspection.workloads import as_described, stepwise
from .plans import Plans, Prepared, in_order
from .serving import background, destinations, failed, pipelined, run_into, start

Debug: TypeAlias = Callable[[Workload, Sequence[Array]], object]


class _State(NamedTuple):
    """All that holds memory. A run keeps what it needs of this, so closing never disturbs one."""

    source: Graph
    backend: Backend
    mutators: Sequence[Mutator]
    plans: Plans


class Network:
    """Made by `Stream.finalize`. Any thread may call it at any time."""

    def __init__(self, source: Graph, backend: Backend, mutators: Sequence[Mutator], verify: Any = None) -> None:
        plans = Plans(source, backend, mutators, verify)
        self._state: _State | None = _State(source, backend, mutators, plans)
        self.target = backend.target
        """What the network runs on. For "cpu", this is the instruction set that was chosen."""
        self.queue: Any = backend.queue
        """The `pyopencl.CommandQueue` that an "opencl" network runs on, and None for other targets."""
        self.inputs: dict[str, TensorInfo] = {name: x.info for name, x in source.input_tensors.items()}
        self.outputs: dict[str, TensorInfo] = {name: y.info for name, y in source.output_tensors.items()}

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {info}" for name, info in ends.items()) for ends in (self.inputs, self.outputs)
        )
        return f"<Network ({inputs}) -> ({outputs}) on {self.target}{'' if self._state else ', closed'}>"

    @property
    def backend(self) -> Backend:
        return self._open().backend

    @property
    def graph(self) -> Graph:
        """The graph after the mutators. With free sizes it is that of the last run, or before any, as written."""
        try:
            return self._plan_for(None).graph
        except FreeSizeError:
            return self._open().source

    @property
    def report(self) -> Report:
        """What the mutators did."""
        return self._plan_for(None).report

    def __call__(self, *arrays: Any) -> Any:
        """Run on inputs in order of creation. Returns the one output, or a tuple of them."""
        _, backend, _, plans = self._state or self._open()
        if (results := plans.shortcut(arrays)) is None:
            inputs = list(map(backend.as_input, arrays))
            results = plans.for_inputs(inputs).executable(inputs)
        return results[0] if len(results) == 1 else tuple(results)

    def run(
        self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None, *, debug: Debug | None = None
    ) -> dict[str, Any]:
        """Run on inputs by name, and return the outputs by name.

        `outputs` gives arrays to write some or all of them into. `debug` is called after each step, with its
        `Workload` and a list of its outputs.
        """
        return self._run(self._open(), inputs, outputs, debug)

    def run_async(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None = None) -> Future[dict[str, Any]]:
        """`run` in another thread. The inputs are copied first, so the caller may reuse its arrays at once."""
        state = self._open()
        outputs = dict(outputs) if isinstance(outputs, Mapping) else outputs
        try:
            return start(background(), partial(self._run, state, self._snapshot(inputs), outputs))
        except GraphError as error:
            return failed(error)

    def map(self, batches: Iterable[Any]) -> Iterator[Any]:
        """The results of each batch in turn: by name for a mapping, and else as from calling with an array or tuple."""

        def call(batch: Any) -> Any:
            return self.run(batch) if isinstance(batch, Mapping) else self(*self._positional(batch))

        depth, batches = self.backend.runs_in_flight, checks.iterator("batches", batches, "inputs")
        if depth == 1:
            return map(call, batches)
        return pipelined((partial(call, self._snapshot(batch)) for batch in batches), depth)

    def close(self) -> None:
        """Release the weights and the working memory, as soon as the runs under way have finished."""
        self._state = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        source, backend, mutators, _ = self._open()
        return _finalize_again, (source, backend.portable_options(), mutators)

    @property
    def workloads(self) -> list[Workload]:
        """The planned steps, in order."""
        return self.workloads_for(None)

    def workloads_for(self, inputs: Any) -> list[Workload]:
        """The steps that are planned for inputs of these sizes."""
        return self._workloads(self._open(), self._plan_for(inputs))

    def summary(self, inputs: Any = None) -> Summary:
        """Each step's kernel, shapes, parameters and arithmetic, at the declared sizes or those of `inputs`."""
        state, plan = self._open(), self._plan_for(inputs)
        return summarize_plan(self._workloads(state, plan), stepwise(plan.executable, state.backend), plan.graph)

    def profile(self, inputs: Any = None, *, runs: int = 10) -> Profile:
        """The time of each step inside whole runs, on `inputs` or else on zeros."""
        state, plan = self._open(), self._plan_for(inputs)
        executable = stepwise(plan.executable, state.backend)
        zeros = (np.zeros(x.shape, x.dtype) for x in plan.graph.input_tensors.values())
        arrays = list(zeros) if inputs is None else self._arrays(inputs)
        executable(arrays)  # the first run pays for cold caches and lazy drivers
        timed = [executable.time_steps(arrays) for _ in range(checks.integer("runs", runs, 1))]
        return Profile(self._workloads(state, plan), timed)

    def picture(self, inputs: Any = None) -> Picture:
        """The graph before and after the mutators."""
        return Picture({"As written": self._open().source, "After the mutators": self._plan_for(inputs).graph})

    def _open(self) -> _State:
        if (state := self._state) is None:
            raise GraphError("the network is closed")
        return state

    def _run(
        self, state: _State, inputs: Mapping[str, Any], outputs: Mapping[str, Any] | None, debug: Debug | None = None
    ) -> dict[str, Any]:
        backend, given = state.backend, tuple(in_order(inputs, self.inputs))
        if outputs is None and debug is None and (results := state.plans.shortcut(given)) is not None:
            return dict(zip(self.outputs, results, strict=True))
        arrays = list(map(backend.as_input, given))
        plan = state.plans.for_inputs(arrays)
        executable = plan.executable
        if debug is not None:
            if not callable(debug):
                raise GraphError(f"debug must be a function of a workload and its outputs, got {debug!r:.80}")
            workloads, steps = self._workloads(state, plan), stepwise(executable, backend)
            executable = partial(
                steps.trace, observe=lambda i, ys: debug(workloads[i], as_described(steps.functions[i], ys))
            )
        if outputs is None:
            results = executable(arrays)
        else:
            results = run_into(backend, executable, arrays, destinations(backend, outputs, plan.graph.output_tensors))
        return dict(zip(self.outputs, results, strict=True))

    @staticmethod
    def _workloads(state: _State, plan: Prepared) -> list[Workload]:
        if not plan.workloads:
            functions = stepwise(plan.executable, state.backend).functions
            finalize = partial(Network, backend=state.backend, mutators=())
            described = workloads_of(functions, {node.name for node in state.source}, finalize)
            plan.workloads = plan.workloads or described  # another thread may have lent its own meanwhile
        return list(plan.workloads)

    def _plan_for(self, inputs: Any) -> Prepared:
        plans = self._open().plans
        return plans.declared if inputs is None else plans.for_inputs(self._arrays(inputs))

    def _positional(self, inputs: Any) -> Sequence[Any]:
        if isinstance(inputs, Mapping):
            return in_order(inputs, self.inputs)
        return inputs if isinstance(inputs, tuple | list) else [inputs]

    def _arrays(self, inputs: Any) -> list[Any]:
        return list(map(self.backend.as_input, self._positional(inputs)))

    def _snapshot(self, inputs: Any) -> Any:
        """Copies of the inputs, by name if they came so."""
        copies = list(map(self.backend.snapshot, self._arrays(inputs)))
        return dict(zip(self.inputs, copies, strict=True)) if isinstance(inputs, Mapping) else tuple(copies)


def _finalize_again(source: Graph, options: Mapping[str, Any], mutators: Sequence[Mutator]) -> Network:
    with collector_paused():
        return Network(source, create_backend(**options), mutators)
