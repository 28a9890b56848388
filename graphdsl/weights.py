"""Where a stream's weights come from."""

from __future__ import annotations

import hashlib
import math
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors

from graphdsl.backends.files import as_path
from graphdsl.nodes import Array, Constant, GraphError, Shape, WeightError, checks


@dataclass(frozen=True)
class RandomWeights:
    """Weights of any name and shape, scaled so that activations stay in range. Each depends only on its key."""

    seed: int = 0

    def make(self, key: str, shape: Shape) -> Array:
        seed = checks.integer("seed", self.seed, minimum=0)
        digest = hashlib.shake_128(f"{seed} {key}".encode(errors="surrogatepass"))
        noise = np.frombuffer(digest.digest(2 * math.prod(shape)), "<i2").reshape(shape) * np.float32(2**-15)
        if key.endswith(".running_var"):
            return np.asarray(1 + noise / 4)
        if len(shape) > 1:
            return np.asarray(noise * math.sqrt(6 / max(1, math.prod(shape[1:]))))
        return np.asarray(0.75 + noise / 4 if key.endswith(".weight") else noise / 8)


WeightSource: TypeAlias = Mapping[str, Any] | RandomWeights | str | os.PathLike[str] | None


def snapshot(value: Any, what: str) -> Array:
    """A private copy of a user's array, number or PyTorch tensor."""
    try:
        array = np.asarray(value.detach() if hasattr(value, "detach") else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise WeightError(f"{what} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise WeightError(f"{what} must be an array of numbers, got {value!r:.80}")
    return array.astype(array.dtype.newbyteorder("="), order="C")


def convert(array: Array, dtype: np.dtype[Any]) -> Array:
    """`array` in another type. Floating-point types round; the others must hold every value exactly."""
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, copy=False)
    if dtype.kind != "f" and not np.array_equal(converted, array):
        raise GraphError(f"{dtype} cannot hold {array[converted != array].flat[0]}")
    return converted


class Weights:
    """Hands out a source's arrays as constants, one for each key, so that layers with one name share them."""

    def __init__(self, source: WeightSource) -> None:
        self._random = source if isinstance(source, RandomWeights) else None
        self._borrowed = isinstance(source, Mapping)
        self._arrays = _open(source)
        self._constants: dict[tuple[str, Any], Constant] = {}

    def read(self, key: str, shape: Shape | None, dtype: np.dtype[Any] | None) -> Constant:
        """The weight called `key`, checked against `shape` and converted to `dtype` if those are given."""
        constant = self._constants.get((key, dtype))
        if constant is None:
            array = self._fetch(key, shape)
            constant = Constant(array if dtype is None else convert(array, dtype), name=key)
        if shape is not None and constant.value.shape != shape:
            raise WeightError(
                f"the weight {key!r} must have shape {shape}, got {constant.value.shape}{self._hint(key)}"
            )
        self._constants[key, dtype] = constant
        return constant

    def mark(self) -> int:
        """A point that `roll_back` can return to."""
        return len(self._constants)

    def roll_back(self, mark: int) -> None:
        while len(self._constants) > mark:
            self._constants.popitem()

    def unread(self) -> list[str]:
        read = {key for key, _ in self._constants}
        return [key for key in self._arrays if key not in read and not key.endswith("num_batches_tracked")]

    def _fetch(self, key: str, shape: Shape | None) -> Array:
        if self._random and shape is not None:
            return self._random.make(key, shape)
        if self._random:
            raise WeightError(f"random weights need a shape for {key!r}")
        if key not in self._arrays:
            where = self._hint(key) if self._arrays else ": the stream has no weights, and the layer was given none"
            raise WeightError(f"no weight is called {key!r}{where}")
        array = self._arrays[key]
        return snapshot(array, f"the weight {key!r}") if self._borrowed else array

    def _hint(self, key: str) -> str:
        names = get_close_matches(key, [name for name in self._arrays if name != key], cutoff=0)
        return f"; the nearest names are {', '.join(map(repr, names))}" if names else ""


def _open(source: WeightSource) -> Mapping[str, Any]:
    if source is None or isinstance(source, RandomWeights):
        return {}
    if isinstance(source, Mapping):
        return {str(key): value for key, value in source.items()}
    if not isinstance(source, str | os.PathLike):
        raise GraphError(f"weights must be a mapping, a path or RandomWeights, got a {type(source).__name__}")
    path = as_path(source)
    try:
        return {key: snapshot(array, f"{key!r} in {path}") for key, array in _read(path)}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, safetensors.SafetensorError) as error:
        raise WeightError(f"cannot read weights from {path}: {error}") from None


def _read(path: Path) -> Iterator[tuple[str, Array]]:
    if path.is_dir():
        for file in sorted(path.rglob("[!.]*.npy")):
            yield ".".join(file.relative_to(path).with_suffix("").parts), np.load(file)
    elif path.suffix.lower() == ".npz":
        with path.open("rb") as handle:
            yield from np.lib.npyio.NpzFile(handle).items()
    elif path.suffix.lower() == ".safetensors":
        for key, tensor in safetensors.deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
            yield key, _decode(tensor.pop("data"), tensor["dtype"]).reshape(tensor["shape"])
    else:
        raise ValueError("expected a .safetensors file, an .npz file or a folder of .npy files")


def _decode(data: bytes, dtype: str) -> Array:
    """Safetensors' own NumPy loader refuses bfloat16, in which many checkpoints come."""
    if dtype == "BF16":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    if dtype == "BOOL":
        return np.frombuffer(data, bool)
    if not dtype[1:].isdigit():
        raise ValueError(f"the type {dtype} is not supported")
    return np.frombuffer(data, f"<{dtype[0].lower()}{int(dtype[1:]) // 8}")
