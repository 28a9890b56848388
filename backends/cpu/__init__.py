"""The CPU backend. `functions.register(MyNode)` adds a function to it."""

# Of the functions that accept a node, the one imported last is used.
from . import channelwise, convolution, copy, elementwise, narrow, paired, reduce, resample, rowwise, winograd  # noqa: F401
from .backend import CpuBackend
from .kernel_function import functions

__all__ = ["CpuBackend", "functions"]
