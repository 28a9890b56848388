"""Measures the time and memory that a new process needs for its first result, beside ONNX Runtime."""

import argparse
import subprocess
import sys
import time

import numpy as np

from .engines import ENGINES
from .markdown import print_header, print_row
from .models import Model, add_model_options, chosen_models

_OURS, _PEER = "graphdsl", "onnxruntime"
_MEASURES = ("New process to first result, ms", "Load to first result after imports, ms", "Peak memory, MB")


def start(engine: str, model: Model, threads: int) -> tuple[float, float, float]:
    """Each of `_MEASURES`, for one new process."""
    arguments = map(str, (engine, model.name, model.batch, model.folder, threads))
    started = time.monotonic()
    process = subprocess.run([sys.executable, "-m", "benchmarks.first_result", *arguments], stdout=subprocess.PIPE)
    if process.returncode:
        sys.exit(f"{ENGINES[engine].title} cannot run {model}")
    imported, finished, peak = map(float, process.stdout.split()[-3:])
    return (finished - started) * 1e3, (finished - imported) * 1e3, peak / 2**20


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    add_model_options(parser, default=["resnet50", "mobilenet_v2"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args(arguments)
    print_header("Model", "Measure", ENGINES[_OURS].title, ENGINES[_PEER].title, "Ratio")
    for model in chosen_models(options):
        rounds = [[start(engine, model, options.threads) for engine in (_OURS, _PEER)] for _ in range(options.rounds)]
        for measure, ours, peers in zip(_MEASURES, *np.median(rounds, axis=0), strict=True):
            print_row(model, measure, f"{ours:.0f}", f"{peers:.0f}", f"{ours / peers:.2f}")


if __name__ == "__main__":
    main()
