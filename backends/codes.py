"""8-bit data, as the kernels are told of it."""

from typing import Any

import numpy as np

from graphdsl.nodes import Array, TensorInfo


def is_codes(info: TensorInfo) -> bool:
    """Whether it is 8-bit data with one scale."""
    return info.dtype.itemsize == 1 and info.quantization is not None and info.quantization.axis is None


def encoding(info: TensorInfo) -> dict[str, Any]:
    """Kernels make signed codes unsigned by flipping their top bit. Plain bytes have a scale of one."""
    scale, zero_point, flip = np.float32(1), 0, 128 if info.dtype == np.int8 else 0
    if is_codes(info):
        assert info.quantization
        scale, zero_point = np.float32(info.quantization.scales), int(np.asarray(info.quantization.zero_point))
    return {
        "item_size": info.dtype.itemsize,
        "flip": flip,
        "zero_point": zero_point,
        "low": -zero_point - flip,
        "scale": scale,
        "reciprocal": 1 / scale,
    }


def steps(weights: Array, info: TensorInfo) -> Array:
    """Each weight's distance from its filter's zero point."""
    assert info.quantization
    return np.asarray(weights - np.reshape(info.quantization.zero_point, (-1, 1, 1, 1)).astype(np.int16))


def folded_bias(weights: Array, info: TensorInfo, input_zero: int, bias: Array | int = 0) -> Array:
    """The bias for sums over inputs from which their zero point, `input_zero`, has not been taken."""
    return np.asarray(bias - input_zero * steps(weights, info).sum(axis=(1, 2, 3), dtype=np.int64))


def sums_fit_int32(weights: Array, info: TensorInfo, bias: Array | int = 0) -> Array:
    """Whether they do for every input."""
    largest = 255 * np.abs(steps(weights, info)).sum(axis=(1, 2, 3), dtype=np.int64)
    return np.asarray((largest + np.abs(np.asarray(bias, np.int64))).max() < 2**31)
