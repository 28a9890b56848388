"""Writes results so that no file is left half-written, and none takes the place of an input or of another."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from PIL import Image

from graphdsl.backends.files import save
from graphdsl.nodes import Array, GraphError


def require_writable(files: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Checks before the work begins. Names that differ only in case are one file on macOS and Windows."""
    read, written = {_identity(file) for file in inputs if file.exists()}, set()
    for file in files:
        if file.exists() and not file.is_file():
            raise GraphError(f"cannot write {file}, which is there already and is no ordinary file")
        if file.exists() and _identity(file) in read:
            raise GraphError(f"{file} is an input, and would be overwritten: choose another output")
        if (key := str(file.resolve()).casefold()) in written:
            raise GraphError(f"two results would both be written to {file}")
        written.add(key)
        folder = next(folder for folder in file.resolve().parents if folder.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise GraphError(f"cannot write {file}, as {folder} is no folder that you may write to")


def _identity(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino


def save_picture(file: Path, picture: Image.Image) -> None:
    if (kind := Image.registered_extensions().get(file.suffix.lower())) not in Image.SAVE:
        raise GraphError(f"cannot tell a picture format from the name {file}: end it in .png or .jpg")
    picture.save(contents := BytesIO(), kind)
    save(file, contents.getvalue())


def save_array(file: Path, array: Array) -> None:
    np.save(contents := BytesIO(), array)
    save(file, contents.getvalue())


def save_arrays(file: Path, arrays: Mapping[str, Array]) -> None:
    """`numpy.savez` would take an output called "file" for its own parameter."""
    with ZipFile(contents := BytesIO(), "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    save(file, contents.getvalue())
