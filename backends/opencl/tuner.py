"""The tuner: times the variants of each kernel, and remembers the fastest for each device."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from graphdsl.nodes import GraphError, checks

from ..files import as_path, save
from .kernel import Kernel, Variant

FORMAT, VERSION = "graphdsl-opencl-tuner", 1

_VARIANTS_TRIED = {None: 0, "rapid": 4, "normal": 16, "exhaustive": None}

_Choices: TypeAlias = dict[str, dict[str, dict[str, int]]]
"""By device, then by kernel: the fields of a variant."""


class Tuner:
    """Pass one to `finalize`. Its `mode` says how many variants to time of each kernel that it has not met.

    With the mode None it times nothing, and only applies what it has loaded.
    """

    def __init__(self, mode: str | None = "normal", *, progress: bool = True) -> None:
        self.mode = checks.choice("the tuner's mode", mode, _VARIANTS_TRIED)
        self.progress = checks.flag("progress", progress)
        self._choices: _Choices = {}

    def __len__(self) -> int:
        """How many kernels have a choice, over all devices."""
        return sum(map(len, self._choices.values()))

    def load(self, path: str | os.PathLike[str]) -> Tuner:
        """Add the choices in a file, and return this tuner."""
        self._choices = _merged(self._choices, _read(as_path(path)))
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the choices to a file, keeping those that it has for other devices and kernels."""
        path = as_path(path)
        saved = _read(path) if os.path.isfile(path) and os.path.getsize(path) else {}
        document = {"format": FORMAT, "version": VERSION, "devices": _merged(saved, self._choices)}
        save(path, json.dumps(document, indent=1).encode() + b"\n")

    def finished(self) -> Tuner:
        """A tuner with these choices that times nothing more."""
        tuner = Tuner(None)
        tuner._choices = _merged({}, self._choices)
        return tuner

    def choice(self, device: str, kernel: Kernel) -> Variant | None:
        """The remembered variant, if it is still one that this kernel offers."""
        fields = self._choices.get(device, {}).get(kernel.key)
        return next((variant for variant in kernel.variants if variant._asdict() == fields), None) if fields else None

    def untuned(self, device: str, kernels: Sequence[Kernel]) -> list[Kernel]:
        """One of each kind of kernel that this tuner would time."""
        if self.mode is None:
            return []
        distinct = {kernel.key: kernel for kernel in kernels}
        return [kernel for kernel in distinct.values() if not self.choice(device, kernel)]

    def tune(
        self, device: str, kernels: Sequence[Kernel], time: Callable[[Kernel, Sequence[Variant]], Sequence[float]]
    ) -> None:
        from tqdm import tqdm

        for kernel in tqdm(kernels, "Tuning", unit="kernel", disable=not self.progress):
            variants = kernel.variants[: _VARIANTS_TRIED[self.mode]]
            seconds = time(kernel, variants)
            self._choices.setdefault(device, {})[kernel.key] = variants[seconds.index(min(seconds))]._asdict()


def _merged(older: _Choices, newer: _Choices) -> _Choices:
    return {device: older.get(device, {}) | newer.get(device, {}) for device in older | newer}


def _read(path: Path) -> _Choices:
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise GraphError(f"cannot read the tuner file {path}: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise GraphError(f'{path} is not a tuner file: it lacks "format": "{FORMAT}"')
    if document.get("version") != VERSION:
        raise GraphError(f"the tuner file {path} has version {document.get('version')!r}, but {VERSION} is needed")
    choices: _Choices = document.get("devices", ())
    if not _is_table(choices, depth=3):
        raise GraphError(f'the tuner file {path} is damaged: "devices" must map devices to kernels to integer fields')
    return choices


def _is_table(value: Any, depth: int) -> bool:
    if not depth:
        return type(value) is int
    return isinstance(value, dict) and all(_is_table(entry, depth - 1) for entry in value.values())
