"""Conversions between real values and codes, which layers, the importer and the quantiser share."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from graphdsl.nodes import (
    FLOAT32,
    Array,
    Constant,
    Elementwise,
    Graph,
    GraphError,
    Operand,
    QuantizationInfo,
    Tensor,
    TensorInfo,
    derive,
)
from graphdsl.nodes.quantized import INT32, quantization_of
from graphdsl.nodes.tensor_info import SMALLEST_SCALE

_LARGEST_BIAS = 2**30  # leaves the other half of an int32 to the sums


def quantized(graph: Graph, x: Tensor, dtype: DTypeLike, quantization: QuantizationInfo | None, name: str) -> Tensor:
    """Real values or codes, as codes of this kind."""
    if (x.dtype, x.info.quantization) == (dtype, quantization):
        return x
    return graph.add(Elementwise(Operand(0), dtype=dtype, quantization=quantization, name=name), x)


def dequantized(graph: Graph, codes: Tensor, name: str) -> Tensor:
    return graph.add(Elementwise(Operand(0), dtype=FLOAT32, name=name), codes)


def covering(low: float, high: float) -> QuantizationInfo:
    """The uint8 quantisation whose codes span this range, and zero."""
    low, high = min(low, 0), max(high, 0)
    scale = float(np.float32(_usable((high - low) / 255)))
    return QuantizationInfo(scale, min(round(-low / scale), 255))


def symmetric_by_filter(weights: Array, bias: Array | None, x: TensorInfo) -> QuantizationInfo:
    """The finest int8 scales that hold each filter, and its real `bias` in units of the sums."""
    scales = np.abs(weights).max(tuple(range(1, weights.ndim)), initial=0).astype(np.float64) / 127
    if bias is not None:
        scales = np.maximum(scales, np.abs(bias) / (quantization_of(x).scales * _LARGEST_BIAS))
    if not np.isfinite(scales).all():
        raise GraphError("weights and biases must be finite to be quantised")
    return QuantizationInfo(_usable(scales).astype(np.float32).tolist(), 0, axis=0)


def _usable(scales: ArrayLike) -> Array:
    """Any scale describes zeros."""
    return np.where(np.greater_equal(scales, SMALLEST_SCALE), scales, 1.0)


def weight_codes(weights: Constant, quantization: QuantizationInfo, dtype: np.dtype[Any]) -> Constant:
    TensorInfo(weights.value.shape, dtype, quantization)  # refuses scales that do not fit the weights
    return derive(QuantizationInfo.quantize, quantization, weights, dtype, quantization=quantization)


def sum_scales(x: TensorInfo, weights: TensorInfo) -> Array:
    """What one unit of a filter's sum, and so of its bias, stands for."""
    return np.asarray(quantization_of(x).scales * quantization_of(weights).scales)


def bias_codes(bias: Array, scales: Array) -> Array:
    """The nearest int32 values to a real bias."""
    limits = np.iinfo(INT32)
    return np.asarray(np.clip(np.rint(np.nan_to_num(bias / scales)), limits.min, limits.max), INT32)
