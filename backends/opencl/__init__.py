"""The "opencl" target. Nothing imports pyopencl until a backend is created."""

# Of the functions that accept a node, the one imported last is used.
from . import (  # noqa: F401
    attention,
    bottleneck,
    convolution,
    doubles,
    elementwise,
    imaging,
    indexing,
    lines,
    matmul,
    recurrence,
    sampling,
    sliding,
    sorting,
    summaries,
    typed,
    winograd,
)
from .backend import OpenCLBackend
from .tuner import Tuner

__all__ = ["OpenCLBackend", "Tuner"]
