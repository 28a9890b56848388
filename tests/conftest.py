from functools import partial

import pytest

from graphdsl import Stream
from graphdsl.backends.opencl import OpenCLBackend
from graphdsl.cython_kernels.features import instruction_sets, modules

HAS_OPENCL = bool(OpenCLBackend.targets())  # tests/opencl fails in CI if there is none

CONFIGURATIONS = {
    "reference": {"target": "reference"},
    **{name: {"target": name} for name in instruction_sets()},
    **{f"opencl-{style}": {"target": "opencl", "style": style} for style in ("local", "registers") if HAS_OPENCL},
}


@pytest.fixture(params=CONFIGURATIONS)
def finalize(request):
    """`Stream.finalize` for each way of running a network on this machine."""
    return partial(Stream.finalize, **CONFIGURATIONS[request.param])


@pytest.fixture(params=[*modules(), *(name for name in CONFIGURATIONS if name.startswith("opencl"))])
def finalize_quantized(request):
    """`Stream.finalize` for each target that has integer arithmetic of its own."""
    return partial(Stream.finalize, **CONFIGURATIONS.get(request.param, {"target": request.param}))


@pytest.fixture(params=instruction_sets())
def instruction_set(request):
    return request.param
