"""Writes layers.md from the layers' signatures, docstrings and samples: `python -m docs.write_layers`.

It needs an OpenCL device.
"""

import inspect
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from graphdsl import GraphError, InputLayer, Layer, OutputLayer, RandomWeights, Stream
from graphdsl.layers.base import node_class
from graphdsl.nodes import Node, TensorInfo

from .layer_samples import CODES, SECTIONS, Inputs, Sample

PAGE = Path(__file__).with_name("layers.md")
TARGETS = "cpu", "opencl"
WIDTH = 120

GROUPS = {
    "floats": ["float32", "float16", "float64"],
    "integers": [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")],
    "bool": ["bool"],
    "8-bit codes": ["int8 codes", "uint8 codes"],
    "16-bit codes": ["int16 codes", "uint16 codes"],
}
TYPES = [name for names in GROUPS.values() for name in names]

INTRODUCTION = """\
# Layers

<!-- Written by `python -m docs.write_layers`. Change the layers' docstrings, or layer_samples.py. -->

Every layer also takes `name=`. Unless it names all its operands, the tail is its first input. [Streams](streams.md)
covers operands, weights, padding and the activations.

The line under each layer comes from building a sample of it on every type, and asking `stream.validate` about each
backend. It lists the types of the tail; "codes" are [quantised](quantization.md) integers, and some options take fewer
types. Native means that no part runs in NumPy. Under OpenCL, the serial steps of suppression, of Canny and of float64
recurrences run in the CPU's kernels, as does float64 on a device that lacks it.
`PrintLayer` counts as native, though it has to call Python.
"""


@dataclass(frozen=True)
class Findings:
    types: list[str]
    fallbacks: dict[str, dict[str, str]]
    """By target and type, why NumPy has to step in."""


def _streams(sample: Sample, type_name: str) -> Iterator[Stream]:
    """One for each option that takes this type, and none unless the first does."""
    dtype, _, is_quantized = type_name.partition(" ")
    elements = TensorInfo((), dtype, CODES if is_quantized else None)
    for index, option in enumerate(sample.options):
        stream = Stream(weights=RandomWeights(0)) << InputLayer(sample.shape, dtype, quantization=elements.quantization)
        try:
            stream << sample.make(Inputs(stream, elements), option)
        except GraphError:
            if not index:
                return
            continue
        for output in stream.outputs():
            output << OutputLayer()
        yield stream


@cache
def examine(layer: type[Layer]) -> Findings:
    (sample,) = (samples[layer] for samples in SECTIONS.values() if layer in samples)
    streams = {name: built for name in TYPES if (built := list(_streams(sample, name)))}
    fallbacks = {
        target: {
            name: str(support)
            for name, built in streams.items()
            for stream in built
            for support in stream.validate(target)
            if not support
        }
        for target in TARGETS
    }
    return Findings(list(streams), fallbacks)


def _listed(types: Sequence[str]) -> str:
    if list(types) == TYPES:
        return "every type"
    parts = []
    for group, members in GROUPS.items():
        present = [name for name in members if name in types]
        parts += [group] if present == members else present
    return ", ".join(parts)


def _support(found: Findings) -> str:
    targets: dict[tuple[str, ...], list[str]] = {}
    for target, fallbacks in found.fallbacks.items():
        targets.setdefault(tuple(fallbacks), []).append(f"`{target}`")
    places = [
        " and ".join(names) + (f", except for {_listed(lacking)}" if lacking else "")
        for lacking, names in targets.items()
        if list(lacking) != found.types
    ]
    where = f"Native on {'; on '.join(places)}" if places else "Runs in Python"
    return textwrap.fill(f"*Takes {_listed(found.types)}. {where}.*", WIDTH)


def _signature(layer: type[Layer]) -> str:
    parameters = inspect.signature(layer).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters if each.name != "name"])
    text = f"{layer.__name__}{bare}".replace("'", '"')
    return textwrap.fill(text, WIDTH, subsequent_indent="    ", break_on_hyphens=False)


def _descriptions(layer: type[Layer]) -> Iterator[str]:
    """The docstrings of its node, of the layer itself, and of the private bases that layers share options through."""
    node = [node_class(layer)] if issubclass(layer, Node) else []
    shared = [base for base in layer.__mro__ if issubclass(base, Layer) and base.__name__.startswith("_")]
    for source in *node, layer, *shared:
        text = vars(source)["__doc__"]
        if text and not text.startswith(f"{source.__name__}("):  # a dataclass makes one up
            yield inspect.cleandoc(text)


def page() -> str:
    rows = [
        f"| {title} | {', '.join(f'[{x.__name__[:-5]}](#{x.__name__.lower()})' for x in layers)} |"
        for title, layers in SECTIONS.items()
    ]
    blocks = [INTRODUCTION, "\n".join(["| Section | Layers |", "|---|---|", *rows])]
    for title, layers in SECTIONS.items():
        blocks.append(f"## {title}")
        for layer in layers:
            blocks += [f"### {layer.__name__}", f"```\n{_signature(layer)}\n```", *_descriptions(layer)]
            blocks.append(_support(examine(layer)))
    return "\n\n".join(block.strip() for block in blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
