"""Reads model files. A format's package is imported only when a file needs it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from graphdsl.nodes import GraphError, UnsupportedError

from .stream import Stream


def load(
    path: str | os.PathLike[str],
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    outputs: Sequence[str] | None = None,
) -> Stream:
    """The ONNX model at `path`, as a stream that ends in the model's outputs.

    `shapes` gives, by name, the shape of each input that has free dimensions. `outputs` names the tensors
    to compute in place of the model's own outputs, and whatever they do not need is left out.
    """
    if not isinstance(path, str | os.PathLike):
        raise GraphError(f"expected the path of a model file, got a {type(path).__name__}")
    if not isinstance(shapes, Mapping | None):
        raise GraphError(f"shapes must map input names to shapes, got {shapes!r}")
    if outputs is not None and not (
        isinstance(outputs, list | tuple) and outputs and all(isinstance(name, str) for name in outputs)
    ):
        raise GraphError(f"outputs must be a list of one or more tensor names, got {outputs!r}")
    if not find_spec("onnx"):
        raise UnsupportedError("loading a model needs the onnx package: install graphdsl with its `onnx` extra")
    from .onnx_import import load_onnx

    return load_onnx(Path(path).expanduser(), shapes or {}, outputs)
