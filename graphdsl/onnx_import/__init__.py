"""ONNX import: a table from each operator to nodes, and the walk that applies it to a file."""

# Importing these modules fills the table.
from . import arithmetic, constants, dense, host, movement, normalization, quantized, resizing, windows  # noqa: F401
from .importer import load_onnx
from .table import CONVERTERS

__all__ = ["CONVERTERS", "load_onnx"]
