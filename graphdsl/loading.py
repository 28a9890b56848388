"""Reads model files. A format's package is imported only when a file needs it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from graphdsl.backends.files import as_path
from graphdsl.nodes import GraphError, UnsupportedError

from .collector import collector_paused
from .importing.files import mapped

if TYPE_CHECKING:
    from .stream import Stream


def load(
    path: str | os.PathLike[str],
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    outputs: Sequence[str] | None = None,
) -> Stream:
    """The ONNX or TFLite model at `path`, as a stream that ends in the model's outputs.

    Free dimensions stay free, except in the inputs whose `shapes` are given by name. `outputs` names the tensors
    to compute in place of the model's own outputs, and whatever they do not need is left out.
    """
    file = as_path(path)
    if not isinstance(shapes, Mapping | None):
        raise GraphError(f"shapes must map input names to shapes, got {shapes!r}")
    if outputs is not None and not (
        isinstance(outputs, list | tuple) and outputs and all(isinstance(name, str) for name in outputs)
    ):
        raise GraphError(f"outputs must be a list of one or more tensor names, got {outputs!r}")
    try:
        with mapped(file) as data:
            is_tflite = data[4:8] == b"TFL3" or file.suffix.lower() == ".tflite"
        require_package("tflite" if is_tflite else "onnx", "loading this model")
        with collector_paused():
            if is_tflite:
                from .tflite_import import load_tflite

                return load_tflite(file, shapes or {}, outputs)
            from .onnx_import import load_onnx

            return load_onnx(file, shapes or {}, outputs)
    except GraphError as error:
        kind = UnsupportedError if isinstance(error, UnsupportedError) else GraphError
        raise kind(f"cannot load {file}: {error}") from error.__cause__


def require_package(name: str, purpose: str) -> None:
    if not find_spec(name):
        raise UnsupportedError(f"{purpose} needs the {name} package: install graphdsl with its `{name}` extra")
