"""Classifies a photo with a pretrained network, and prints the five likeliest labels."""

import argparse
import sys
import timeit
from pathlib import Path

import numpy as np
from PIL import Image

from graphdsl import GraphError, RandomWeights
from graphdsl.weights import WeightSource

from .photo import SAMPLE, as_input, read_photo
from .pretrained import EXAMPLES, DownloadError, Example, imagenet_labels


def choose_weights(example: Example, choice: str | None) -> WeightSource:
    if choice:
        return RandomWeights() if choice == "random" else choice
    try:
        return example.checkpoint()
    except DownloadError as error:
        sys.exit(f"{error}\nWithout a network connection, pass --weights FILE.safetensors or --weights random.")


def labels_if_reachable() -> dict[int, str]:
    try:
        return imagenet_labels()
    except DownloadError:
        print("The labels cannot be downloaded, so classes are shown by number.", file=sys.stderr)
        return {}


def classify(options: argparse.Namespace) -> None:
    example = EXAMPLES[options.network]
    image = as_input(read_photo(options.image), example.crop)
    stream = example.build(choose_weights(example, options.weights))
    network = stream.finalize(options.target, threads=options.threads)

    logits = network(image)[0]
    seconds = min(timeit.repeat(lambda: network(image), number=1, repeat=5))

    labels = {} if options.weights == "random" else labels_if_reachable()
    probabilities = np.exp(logits - np.logaddexp.reduce(logits))
    for index in np.argsort(-logits)[:5]:
        print(f"{probabilities[index]:6.1%}  {labels.get(index, f'class {index}')}")
    print(f"{options.network} in float32 on {network.target}: {seconds * 1000:.2f} ms")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.classify", description=__doc__)
    parser.add_argument("network", nargs="?", choices=EXAMPLES, default="resnet18")
    parser.add_argument("--target", default="cpu", help="one of graphdsl.available_targets() (default: cpu)")
    parser.add_argument("--threads", type=int, help="default: the cores that the process may use")
    parser.add_argument("--image", type=Path, default=SAMPLE, help="any photo that Pillow reads (default: a cat)")
    parser.add_argument("--weights", help='a local file, or "random" (default: download the timm checkpoint)')
    try:
        classify(parser.parse_args(arguments))
    except (GraphError, OSError, Image.DecompressionBombError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
