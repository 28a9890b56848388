"""The "opencl" target. Nothing imports pyopencl until a backend is created."""

from .backend import OpenCLBackend
from .tuner import Tuner

__all__ = ["OpenCLBackend", "Tuner"]
