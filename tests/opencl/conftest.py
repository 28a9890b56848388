import os

import pytest

from graphdsl.backends.opencl import OpenCLBackend


@pytest.fixture(autouse=True, scope="package")
def _require_a_driver():
    if not OpenCLBackend.targets():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no OpenCL driver")
