"""A network's inputs: from the files on a command line, or made up."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np

from graphdsl.backends.files import as_path
from graphdsl.nodes import Array, GraphError, TensorInfo
from graphdsl.weights import convert

from .models import require_fixed_sizes
from .photos import (
    CAFFE,
    IMAGENET,
    PHOTO_SUFFIXES,
    PIXELS,
    SIGNED,
    UNIT,
    Normalization,
    Preprocessing,
    files_in,
    read_photo,
)

_ARRAY_SUFFIXES = (".npy", ".npz")
_NORMALIZATIONS = {"imagenet": IMAGENET, "unit": UNIT, "signed": SIGNED, "pixels": PIXELS, "caffe": CAFFE}


def add_input_options(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "inputs", nargs="*", default=[], metavar="INPUT", help=f"{purpose}: photos, .npy, .npz, folders, or NAME=FILE"
    )
    group = parser.add_argument_group("photos")
    group.add_argument(
        "--normalize",
        type=normalization,
        metavar="HOW",
        help=f"{', '.join(_NORMALIZATIONS)}, or MEAN/DEVIATION (default: imagenet; unit if grey; none if 8-bit)",
    )
    group.add_argument("--crop", type=share, metavar="SHARE", help="use the centre, as in 0.875 (default: stretch)")
    group.add_argument("--bgr", action="store_true", help="the model takes blue first")


def normalization(text: str) -> Normalization:
    if text in _NORMALIZATIONS:
        return _NORMALIZATIONS[text]
    mean, deviation = ([float(number) for number in half.split(",")] for half in text.split("/"))
    if {len(mean), len(deviation)} - {1, 3} or not np.isfinite(mean).all() or not all(0 < d < inf for d in deviation):
        raise ArgumentTypeError(f"expected one or three means, a slash, and as many deviations above 0, got {text!r}")
    return Normalization(mean, deviation)


def share(text: str) -> float:
    if not 0.01 <= float(text) <= 1:
        raise ArgumentTypeError(f"expected a share from 0.01 to 1, got {text!r}")
    return float(text)


def preprocessing(options: Namespace) -> Preprocessing:
    return Preprocessing(options.normalize, options.crop, options.bgr)


@dataclass(frozen=True)
class Sample:
    """The files for one run, by input name. An .npz file holds the names itself, and stands under None."""

    files: Mapping[str | None, Path]

    @property
    def path(self) -> Path:
        """The file that results are named after."""
        return next(iter(self.files.values()))

    @property
    def is_photo(self) -> bool:
        return len(self.files) == 1 and not _holds_arrays(self.path)

    def read(self, declared: Mapping[str, TensorInfo], prepare: Preprocessing) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for name, file in self.files.items():
            if name is None or _holds_arrays(file):
                arrays |= _read_arrays(file, name, declared)
            else:
                arrays[name] = prepare.as_batch(read_photo(file), declared[name])
        return arrays


def samples_in(arguments: Sequence[str], declared: Mapping[str, TensorInfo]) -> list[Sample]:
    """NAME=FILE arguments together make one sample. Otherwise each file is one."""
    pairs = [text.partition("=") for text in arguments if "=" in text and not Path(text).exists()]
    if pairs:
        if len(pairs) != len(arguments) or sorted(name for name, _, _ in pairs) != sorted(declared):
            raise GraphError(f"expected NAME=FILE once for each of the inputs {list(declared)}, got {list(arguments)}")
        return [Sample({name: as_path(file) for name, _, file in pairs})]
    files = files_in(dict.fromkeys(map(Path, arguments)), _ARRAY_SUFFIXES + PHOTO_SUFFIXES)
    if len(declared) != 1 and any(file.suffix.lower() != ".npz" for file in files):
        raise GraphError(f"the model has the inputs {list(declared)}: give NAME=FILE for each, or .npz files")
    return [Sample({None if file.suffix.lower() == ".npz" else next(iter(declared)): file}) for file in files]


def _holds_arrays(file: Path) -> bool:
    return file.suffix.lower() in _ARRAY_SUFFIXES


def _read_arrays(file: Path, name: str | None, declared: Mapping[str, TensorInfo]) -> dict[str, Array]:
    try:
        with file.open("rb") as handle:
            stored = {name: np.lib.format.read_array(handle)} if name else dict(np.lib.npyio.NpzFile(handle))
        if len(stored) == len(declared) == 1:
            stored = dict(zip(declared, stored.values(), strict=True))
        if name is None and stored.keys() != declared.keys():
            raise GraphError(f"expected the inputs {list(declared)}, got {list(stored)}")
        return {key: _fitted(np.asarray(array), declared[key]) for key, array in stored.items()}
    except (GraphError, OSError, ValueError, EOFError, BadZipFile, ZlibError) as error:
        raise GraphError(f"cannot read {file}: {error}") from None


def _fitted(array: Array, info: TensorInfo) -> Array:
    """NumPy saves float64 and int64 unless it is told otherwise, and a single sample often has no batch axis."""
    if info.sizes is not None and array.ndim == len(info.sizes) - 1:
        array = array[None]
    is_same_kind = any({array.dtype.kind, info.dtype.kind} <= set(kinds) for kinds in ("f", "iub"))
    return convert(array, info.dtype) if is_same_kind else array


def noise_for(inputs: Mapping[str, TensorInfo]) -> dict[str, Array]:
    """Made-up inputs. Integers wider than a byte may be indices, so they are all 0."""
    require_fixed_sizes(inputs)
    random = np.random.default_rng(0)

    def noise(info: TensorInfo) -> Array:
        if info.dtype.kind == "f":
            return np.asarray(random.standard_normal(info.shape), info.dtype)
        return np.asarray(random.integers(0, 256 if info.dtype.itemsize == 1 else 1, info.shape)).astype(info.dtype)

    return {name: noise(info) for name, info in inputs.items()}


def one_input(
    samples: Sequence[Sample], declared: Mapping[str, TensorInfo], prepare: Preprocessing
) -> dict[str, Array]:
    """The one sample on the command line, or else noise."""
    if len(samples) > 1:
        raise GraphError(f"expected the inputs of one run, got those of {len(samples)}")
    return samples[0].read(declared, prepare) if samples else noise_for(declared)
