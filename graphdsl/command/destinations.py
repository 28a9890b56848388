"""Which file each output of each sample goes to."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from graphdsl.backends.files import as_path
from graphdsl.nodes import Array, GraphError

from .outputs import save_array, save_arrays, save_picture
from .photos import PHOTO_SUFFIXES, Preprocessing

FORMATS = ("npy", "npz", "png", "jpg")


def destinations(
    output: str | None, kind: str | None, sources: Sequence[Path], names: Sequence[str]
) -> list[dict[str, Path]]:
    """For each source, a file for each output name. `output` is one file if it has a suffix that can be written."""
    if output is None:
        if kind:
            raise GraphError("--format needs --output")
        return [{} for _ in sources]
    path = as_path(output)
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".npz", *PHOTO_SUFFIXES) or path.is_dir() or output.endswith(os.sep):
        kind = kind or "npy"
        # Quoting keeps a model's names distinct, and inside the folder.
        endings = {name: f".{quote(name, safe='')}" if len(names) > 1 and kind != "npz" else "" for name in names}
        return [{name: path / f"{stem}{end}.{kind}" for name, end in endings.items()} for stem in _stems(sources)]
    if len(sources) > 1:
        raise GraphError(f"{path} cannot hold the results of {len(sources)} inputs: give a folder")
    if len(names) > 1 and suffix != ".npz":
        raise GraphError(f"{path} cannot hold the outputs {list(names)}: give a folder, an .npz file or --tensor")
    if kind and suffix != f".{kind}":
        raise GraphError(f"--format {kind} is for a folder, but {path} names a file")
    return [dict.fromkeys(names, path)]


def _stems(sources: Sequence[Path]) -> list[Path]:
    """The paths below the folder that all of them share, without suffixes unless only those tell them apart."""
    whole = [Path(os.path.abspath(source)) for source in sources]
    common = os.path.commonpath([path.parent for path in whole])
    relative = [path.relative_to(common) for path in whole]
    uses = Counter(str(path.with_suffix("")).casefold() for path in relative)
    return [path if uses[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("") for path in relative]


def write(files: Mapping[str, Path], outputs: Mapping[str, Array], prepare: Preprocessing) -> None:
    for file, name in {file: name for name, file in files.items()}.items():
        if file.suffix.lower() == ".npz":
            save_arrays(file, outputs)
        elif file.suffix.lower() == ".npy":
            save_array(file, outputs[name])
        else:
            save_picture(file, prepare.as_picture(outputs[name]))
