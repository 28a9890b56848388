"""Choosing a device, having none, and forking."""

import pytest
from opencl_support import run_python
from support import build

from graphdsl import GraphError
from graphdsl.backends.opencl.discovery import all_devices

REFUSAL = """
print("opencl" in available_targets(), stream.finalize("reference").target)
try:
    stream.finalize("opencl")
except GraphError as error:
    print(error)
"""


def device_for(wanted):
    return build((2,)).finalize("opencl", device=wanted).queue.device


def test_a_device_is_chosen_by_index_kind_or_name():
    import pyopencl as cl

    first = all_devices()[0]
    kind = "gpu" if first.type & cl.device_type.GPU else "CPU"
    assert [device_for(wanted) for wanted in (0, kind, first.name[1:].upper(), first)] == [first] * 4


@pytest.mark.parametrize("wanted", [99, -1, "no such card", "", 1.5, True])
def test_a_device_that_is_not_there_is_refused(wanted):
    with pytest.raises(GraphError, match="device"):
        device_for(wanted)


def test_pyopencl_ctx_is_honoured(monkeypatch):
    monkeypatch.setenv("PYOPENCL_CTX", "0:0")
    assert device_for(None) == all_devices()[0]
    monkeypatch.setenv("PYOPENCL_CTX", "no such platform")
    with pytest.raises(GraphError, match="PYOPENCL_CTX"):
        device_for(None)


def test_without_a_driver(tmp_path):
    printed = run_python(REFUSAL, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert printed.startswith("False reference")
    assert "install" in printed


def test_without_pyopencl():
    printed = run_python("import sys; sys.modules['pyopencl'] = None" + REFUSAL)
    assert printed.startswith("False reference")
    assert "pip install pyopencl" in printed


def test_a_child_may_use_opencl_only_if_its_parent_has_not():
    code = """
        import os, numpy as np

        def in_child(work):
            if not (child := os.fork()):
                try:
                    print(work(), flush=True)
                except GraphError as error:
                    print("refused" if "forked" in str(error) else error, flush=True)
                os._exit(0)
            os.waitpid(child, 0)

        x = np.ones(2, np.float32)
        assert "opencl" in available_targets()
        in_child(lambda: stream.finalize("opencl")(x))
        network = stream.finalize("opencl")
        in_child(lambda: network(x))
        in_child(lambda: stream.finalize("opencl"))
        print(network(x))
    """
    assert run_python(code).splitlines() == ["[2. 2.]", "refused", "refused", "[2. 2.]"]
