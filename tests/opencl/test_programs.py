"""The cache of built programs."""

import pytest
from opencl_support import run_python
from support import build

SOURCE = "kernel void scale(global float *x) { *x *= FACTOR; }"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHDSL_CACHE_DIR", str(tmp_path))
    return tmp_path / "opencl"


def scaled(factor, identity="a driver"):
    """Runs a program from a new cache, as a new process would."""
    import numpy as np
    import pyopencl.array

    from graphdsl.backends.opencl.programs import ProgramCache

    queue = build((2,)).finalize("opencl").queue
    program = ProgramCache(queue.context, queue.device, identity).build(f"#define FACTOR {factor}\n{SOURCE}")
    x = pyopencl.array.to_device(queue, np.ones(1, np.float32))
    pyopencl.Kernel(program, "scale")(queue, (1,), None, x.data)
    return x.get().item()


def new_entry(folder, *arguments):
    scaled(1)
    before = set(folder.iterdir())
    assert scaled(*arguments) == arguments[0]
    (entry,) = set(folder.iterdir()) - before
    return entry


def test_an_entry_is_used_again_only_for_its_source_and_driver(folder):
    entry = new_entry(folder, 2)
    written = entry.stat().st_ino
    assert scaled(2) == 2
    assert entry.stat().st_ino == written
    assert len({entry, new_entry(folder, 3), new_entry(folder, 2, "a newer driver")}) == 3


@pytest.mark.parametrize("damage", ["cut off", "emptied", "flipped", "swapped"])
def test_a_damaged_entry_is_rebuilt(folder, damage):
    entry, other = new_entry(folder, 2), new_entry(folder, 3)
    good = entry.read_bytes()
    flipped = good[:99] + bytes([good[99] ^ 1]) + good[100:]
    bad = {"cut off": good[:-200], "emptied": b"", "flipped": flipped, "swapped": other.read_bytes()}[damage]
    entry.write_bytes(bad)
    assert scaled(2) == 2
    assert entry.read_bytes() != bad


def test_an_unwritable_home_costs_nothing_else(tmp_path):
    not_a_folder = tmp_path / "file"
    not_a_folder.touch()
    homes = {"HOME": str(not_a_folder), "XDG_CACHE_HOME": str(not_a_folder), "GRAPHDSL_CACHE_DIR": ""}
    code = "import numpy; print(stream.finalize('opencl')(numpy.ones(2, 'float32')))"
    assert run_python(code, **homes, POCL_CACHE_DIR=str(tmp_path / "pocl")) == "[2. 2.]"
