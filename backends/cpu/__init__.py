"""The CPU backend. `functions.register(MyNode)` adds a function to it."""

# Of the functions that accept a node, the one imported last is used.
from . import (  # noqa: F401
    attention,
    blending,
    channelwise,
    convolution,
    copy,
    elementwise,
    filters,
    indexing,
    lines,
    loop,
    matmul,
    narrow,
    padding,
    paired,
    recurrence,
    reduce,
    resample,
    rowwise,
    sampling,
    suppression,
    typed,
    winograd,
)
from .backend import CpuBackend
from .kernel_function import functions

__all__ = ["CpuBackend", "functions"]
