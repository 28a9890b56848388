"""The CPU backend. `functions.register(MyNode)` adds a function to it."""

from . import channelwise, convolution, copy, elementwise, reduce, resample, rowwise, winograd  # noqa: F401
from .backend import CpuBackend
from .kernel_function import functions

__all__ = ["CpuBackend", "functions"]
