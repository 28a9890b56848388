"""The paths that users give, and the writing of files."""

import os
import shutil
import uuid
from pathlib import Path

from graphdsl.nodes import GraphError


def as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise GraphError(f"expected a path, got a {type(path).__name__}")
    return Path(os.path.expanduser(os.fsdecode(path)))  # `Path.expanduser` raises for a name such as "~a.onnx"


def save(path: object, *parts: bytes | memoryview) -> None:
    file = as_path(path)
    try:
        replace_file(file, *parts)
    except (OSError, ValueError) as error:
        raise GraphError(f"cannot write {file}: {error}") from None


def replace_file(path: Path, *parts: bytes | memoryview) -> None:
    """Readers see all of the old contents or all of the new."""
    path = path.resolve()  # a link stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
        if path.exists():
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
