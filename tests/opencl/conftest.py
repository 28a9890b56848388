import os

import pytest

from graphdsl.backends.opencl import OpenCLBackend, Tuner


@pytest.fixture(autouse=True, scope="package")
def _require_a_driver():
    if not OpenCLBackend.targets():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no OpenCL driver")


class Tiling(Tuner):
    """Gives every convolution this tile, of whichever kind."""

    def __init__(self, tile):
        super().__init__(None)
        self.tile = tile

    def choice(self, device, kernel):
        return self.tile if kernel.file == "convolution" else None


@pytest.fixture
def tiling():
    return Tiling
