"""How the time to build and finalize a network grows with its depth: `python benchmarks/scaling.py`."""

import argparse
import gc
import time
from collections.abc import Sequence
from itertools import cycle, islice

from graphdsl import RandomWeights, Stream, available_targets
from graphdsl.layers import *

DEPTHS = (1_000, 10_000)
CHAINS: dict[str, Sequence[Layer]] = {
    "relu": [ActivationLayer("relu")],
    "mixed elementwise": [ActivationLayer("tanh"), EltwiseLayer(IdentityLayer(), 0.5, "add"), ActivationLayer("abs")],
    "convolution, relu": [ConvolutionLayer(4, 1), ActivationLayer("relu")],
    "convolution, batch norm, relu": [ConvolutionLayer(4, 1), BatchNormalizationLayer(), ActivationLayer("relu")],
}


def measure(layers: Sequence[Layer], depth: int, target: str) -> tuple[float, float]:
    """The seconds that it takes to build a chain of `depth` layers, and to finalize it."""
    gc.collect()
    start = time.perf_counter()
    stream = Stream(weights=RandomWeights()) << InputLayer((1, 4, 8, 8))
    for layer in islice(cycle(layers), depth):
        stream << layer
    built = time.perf_counter()
    stream.finalize(target)
    return built - start, time.perf_counter() - built


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu", choices=available_targets())
    parser.add_argument("--repeats", type=int, default=3, help="the best of this many runs counts")
    arguments = parser.parse_args()
    print("| Chain | 1,000 layers | 10,000 layers | Of which finalize | Ratio |\n|---|--:|--:|--:|--:|")
    for name, layers in CHAINS.items():
        short, long = (
            min((measure(layers, depth, arguments.target) for _ in range(max(arguments.repeats, 1))), key=sum)
            for depth in DEPTHS
        )
        print(f"| {name} | {sum(short):.2f} s | {sum(long):.2f} s | {long[1]:.2f} s | {sum(long) / sum(short):.1f} |")


if __name__ == "__main__":
    main()
