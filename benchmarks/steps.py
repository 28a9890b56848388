"""Profiles a model on the CPU: the median time of each step of its plan, inside runs of the whole network."""

import argparse
import math
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import graphdsl
from graphdsl.backends.cpu.executable import CpuExecutable
from graphdsl.backends.planner import Step
from graphdsl.nodes import Convolution

from .markdown import print_header, print_row


def step_times(executable: CpuExecutable, seconds: float) -> np.ndarray:
    inputs = [np.random.default_rng(0).standard_normal(info.shape, np.float32) for info in executable.plan.inputs]
    runs, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        runs.append(executable.time_steps(inputs))
    return np.median(runs, axis=0)


def describe(step: Step) -> tuple[str, int]:
    """The step in a few words, and the floating-point operations of a direct convolution."""
    function = step.function
    text, operations = f"{function} {list(step.inputs[0].shape)} > {list(step.outputs[0].shape)}", 0
    if isinstance(function.node, Convolution):
        weights = step.inputs[1].shape
        text += f" {weights[2]}x{weights[3]}"
        operations = 2 * step.outputs[0].size * math.prod(weights[1:])
    return text.replace("Function", ""), operations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    network = graphdsl.load(options.model).finalize(options.target, threads=options.threads)
    executable = network.backend.compile(network.graph)
    alike = defaultdict(list)
    for step, seconds in zip(executable.plan.steps, step_times(executable, options.seconds), strict=True):
        alike[describe(step)].append(seconds)
    print_header("Step", "Count", "µs", "GFLOP/s")
    for (text, operations), times in alike.items():
        print_row(text, len(times), f"{sum(times) * 1e6:.1f}", f"{operations * len(times) / sum(times) / 1e9:.0f}")
    print_row("all", len(executable.plan.steps), f"{sum(map(sum, alike.values())) * 1e6:.1f}", "")


if __name__ == "__main__":
    main()
