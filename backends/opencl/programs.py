"""Builds programs, and keeps their binaries on disk.

pyopencl's cache is skipped on PoCL and NVIDIA, fails in an unwritable home, and hands the driver whatever
it finds, although a cut-off binary crashes the process.
"""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias, cast

import platformdirs
import pyopencl as cl
from pyopencl import _cl

from ..files import replace_file
from . import hopper

Program: TypeAlias = _cl._Program

_OPTIONS = b"-cl-std=CL1.2 -w"
_EXACT_DIVISION = b" -cl-fp32-correctly-rounded-divide-sqrt"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path:
    return Path(os.environ.get("GRAPHDSL_CACHE_DIR") or platformdirs.user_cache_dir("graphdsl")) / "opencl"


class ProgramCache:
    """Whatever is wrong with the folder or an entry in it costs a rebuild, and nothing else."""

    def __init__(self, context: cl.Context, device: cl.Device, identity: str) -> None:
        self._context, self._device, self._identity = context, device, identity

    def build(self, source: str, exact_division: bool = False) -> Program:
        options = _OPTIONS + _EXACT_DIVISION if exact_division else _OPTIONS
        key = hashlib.sha256(b"\0".join([self._identity.encode(), options, source.encode()])).digest()
        path = cache_folder() / key.hex()
        with suppress(OSError, cl.Error):
            entry = path.read_bytes()
            checksum, binary = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if checksum == _checksum(key, binary):
                return self._load(binary, options)
        program = self._compile(Program(self._context, source), options)
        if hopper.HIDDEN in source:
            program = self._load(hopper.retarget(self._binary(program)), options)
        with suppress(OSError, cl.Error):
            binary = self._binary(program)
            replace_file(path, _checksum(key, binary) + binary)
        return program

    def _binary(self, program: Program) -> bytes:
        devices = cast(list[cl.Device], program.get_info(cl.program_info.DEVICES))
        binaries = cast(list[bytes], program.get_info(cl.program_info.BINARIES))
        return dict(zip(devices, binaries, strict=True))[self._device]

    def _load(self, binary: bytes, options: bytes) -> Program:
        return self._compile(Program(self._context, [self._device], [binary]), options)

    def _compile(self, program: Program, options: bytes) -> Program:
        # `build` would turn the compiler's chatter into warnings, and write failed sources to files.
        try:
            program._build(options, [self._device])
        except cl.Error as error:
            error.add_note(str(program.get_build_info(self._device, cl.program_build_info.LOG)))
            raise
        return program


def _checksum(key: bytes, binary: bytes) -> bytes:
    return hashlib.sha256(key + binary).digest()
