"""Turning float graphs into 8-bit ones: from samples, or just for timing."""

from .quantizer import QuantizedStream, quantize
from .report import ErrorReport, LayerError
from .synthetic import synthetic_data_type

__all__ = ["ErrorReport", "LayerError", "QuantizedStream", "quantize", "synthetic_data_type"]
