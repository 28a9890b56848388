"""Finds OpenCL devices, and keeps forked children away from a driver that their parent has started."""

from __future__ import annotations

import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from graphdsl.nodes import GraphError, UnsupportedError, checks

if TYPE_CHECKING:
    import pyopencl as cl

_KINDS = ("gpu", "accelerator", "cpu")
_ANY_DEVICE = "import pyopencl as cl, sys; sys.exit(not any(p.get_devices() for p in cl.get_platforms()))"

_started_by: int | None = None


def is_available() -> bool:
    """Asks another process if it can, as starting the driver here would bar this one's children from it."""
    if _started_by is not None:
        return _started_by == os.getpid()
    return find_spec("pyopencl") is not None and _other_process_sees_a_device()


@cache
def _other_process_sees_a_device() -> bool:
    program = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; {_ANY_DEVICE}"
    try:
        return not subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60).returncode
    except (OSError, subprocess.SubprocessError):
        return False


def refuse_forked_child() -> None:
    if _started_by not in (None, os.getpid()):
        raise GraphError(
            "OpenCL cannot be used in a process forked after its first use, as the driver would hang; "
            'start workers with the "spawn" or "forkserver" method, or fork before finalizing'
        )


def all_devices() -> list[cl.Device]:
    """Every platform's devices in the driver's order; there is at least one."""
    global _started_by
    refuse_forked_child()
    try:
        import pyopencl as cl
    except ImportError as error:
        raise UnsupportedError(f'the target "opencl" needs pyopencl: pip install pyopencl tqdm ({error})') from None
    try:
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error:
        devices = []
    if not devices:
        raise UnsupportedError(
            'the target "opencl" found no OpenCL device: install your GPU vendor\'s OpenCL driver, '
            "or PoCL to run on the CPU (apt install pocl-opencl-icd)"
        )
    _started_by = os.getpid()
    return devices


def choose_device(wanted: object) -> cl.Device | cl.CommandQueue:
    """The device with this index, kind or name. With none, that of `PYOPENCL_CTX`, or else the first GPU."""
    devices = all_devices()
    import pyopencl as cl

    if isinstance(wanted, cl.Device | cl.CommandQueue):
        return wanted
    if wanted is None and (answers := os.environ.get("PYOPENCL_CTX")):
        try:
            return cl.choose_devices(interactive=False, answers=answers.split(":"))[0]
        except (cl.Error, RuntimeError, IndexError) as error:
            raise GraphError(f"PYOPENCL_CTX={answers!r} names no device: {error}; {_listed(devices)}") from None

    def of_kind(kind: str) -> list[cl.Device]:
        return [device for device in devices if device.type & getattr(cl.device_type, kind.upper())]

    if wanted is None:
        matches = [device for kind in _KINDS for device in of_kind(kind)] + devices
    elif not isinstance(wanted, str):
        matches = devices[checks.integer("device, unless it is a kind, a name or a queue,", wanted, 0) :]
    elif wanted.lower() in _KINDS:
        matches = of_kind(wanted)
    else:
        matches = [d for d in devices if wanted and wanted.lower() in f"{d.platform.name} {d.name}".lower()]
    if not matches:
        raise UnsupportedError(f"no OpenCL device matches {wanted!r}; {_listed(devices)}")
    return matches[0]


def _listed(devices: list[cl.Device]) -> str:
    return "the devices are " + ", ".join(f"{i}: {d.name} ({d.platform.name})" for i, d in enumerate(devices))
