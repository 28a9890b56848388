"""Where the time of a run goes."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphdsl.backends.files import save

from .tables import Table
from .workloads import Workload


class Timing(NamedTuple):
    """A step's median start, from that of the run, and its median duration."""

    workload: Workload
    start: float
    seconds: float

    @property
    def gflops(self) -> float:
        """Billions of operations a second."""
        return self.workload.flops / self.seconds / 1e9 if self.seconds else 0.0


class Profile(Table):
    """Print it, read `steps`, or save it as a trace. It holds no weights."""

    text_columns = ("Id", "Name", "Kernel", "Output")
    number_columns = ("µs", "Share", "GFLOP/s")

    def __init__(self, workloads: Sequence[Workload], runs: Sequence[Sequence[tuple[float, float]]]) -> None:
        spans = np.reshape(runs, (len(runs), len(workloads), 2))
        durations = np.median(spans[..., 1] - spans[..., 0], axis=0)
        gaps = np.median(spans[:, 1:, 0] - spans[:, :-1, 1], axis=0).clip(0)
        starts = [0.0, *np.cumsum(durations[:-1] + gaps).tolist()]
        self.steps = list(map(Timing, map(Workload.borrowed, workloads), starts, durations.tolist()))
        self.runs = len(runs)

    @property
    def seconds(self) -> float:
        """The steps' times together."""
        return sum(step.seconds for step in self.steps)

    def cells(self) -> list[Sequence[str]]:
        total = self.seconds or 1
        return [
            [
                *(str(w.id), w.name, w.kernel, ", ".join(map(str, w.outputs))),
                *(f"{step.seconds * 1e6:,.1f}", f"{step.seconds / total:.1%}", f"{step.gflops:,.1f}"),
            ]
            for step in self.steps
            for w in [step.workload]
        ]

    def footer(self) -> list[str]:
        return [f"{self.seconds * 1e3:,.3f} ms in {len(self.steps)} steps, each the median of {self.runs} runs"]

    def as_dict(self) -> dict[str, Any]:
        """In Chrome's trace event format."""
        events = [
            {
                "name": step.workload.name or step.workload.kernel,
                "cat": step.workload.kernel,
                "ph": "X",
                "ts": step.start * 1e6,
                "dur": step.seconds * 1e6,
                "pid": 0,
                "tid": 0,
                "args": {"id": step.workload.id, "flops": step.workload.flops, "GFLOP/s": step.gflops},
            }
            for step in self.steps
        ]
        return {"traceEvents": events}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a trace that Perfetto and chrome://tracing open."""
        save(path, json.dumps(self.as_dict()).encode())
