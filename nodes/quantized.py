"""What the definitions of quantised operators are written with.

A definition adds up whole numbers, in a floating-point type that holds every sum exactly, and then requantises in
float32. Backends run it as it stands, or have a kernel that gives the same bits.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .codes import Reinterpret
from .elementwise import Elementwise
from .errors import GraphError, UnsupportedError
from .graph import Graph
from .node import Tensor
from .program import Operand, Program
from .tensor_info import Array, QuantizationInfo, Shape, TensorInfo, require_floats

INT32 = np.dtype(np.int32)


def quantization_of(info: TensorInfo) -> QuantizationInfo:
    if not info.quantization:
        raise GraphError(f"expected quantised data, got {info}")
    return info.quantization


def result_like(x: TensorInfo, shape: Shape, quantization: QuantizationInfo | None) -> TensorInfo:
    """The output of an operator on floats or on quantised data, which keeps its quantisation unless given another."""
    if not x.quantization and not quantization:
        require_floats(x)
        return x.with_shape(shape)
    if quantization_of(x).axis is not None or getattr(quantization, "axis", None) is not None:
        raise UnsupportedError("only weights may be quantised per axis")
    return TensorInfo(shape, x.dtype, quantization or x.quantization)


def product_result(
    x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None, shape: Shape, quantization: QuantizationInfo | None
) -> TensorInfo:
    """The output of a sum of products. On quantised data without a `quantization`, it is the int32 sums."""
    result = result_like(x, shape, quantization)
    if not x.quantization:
        require_floats(x, weights, bias)
        return result
    if x.dtype.itemsize != 1 or weights.dtype.itemsize != 1 or not weights.quantization:
        raise GraphError(f"expected quantised 8-bit data and weights, got {x} and {weights}")
    if bias and bias.dtype != INT32:
        raise GraphError(f"the bias of quantised data is int32, in units of the two scales' product; got {bias}")
    return result if quantization else TensorInfo(shape, INT32)


def exact_type(largest_sum: int) -> type[np.floating[Any]]:
    return np.float32 if largest_sum < 2**24 else np.float64


def largest_step(x: TensorInfo) -> int:
    """How far a code can be from the zero point."""
    return int(2 ** (8 * x.dtype.itemsize) - 1)


def whole_numbers(graph: Graph, x: Tensor, dtype: DTypeLike, name: str) -> Tensor:
    """Each code minus its zero point."""
    codes = graph.add(Reinterpret(quantization_of(x.info).unscaled()), x)
    return graph.add(Elementwise(Operand(0), dtype=dtype, name=name), codes)


def multipliers(scales: ArrayLike, output: TensorInfo) -> Array:
    """What sums in units of `scales` are multiplied by, to be in steps of the output."""
    with np.errstate(over="ignore"):
        return np.asarray(np.asarray(scales, np.float64) / quantization_of(output).scales, np.float32)


def requantize(graph: Graph, program: Program, *operands: Tensor, output: TensorInfo, name: str) -> Tensor:
    """The codes of `output`, from a program that gives their distance from the zero point before rounding."""
    steps = Elementwise(program, dtype=output.dtype, quantization=quantization_of(output).unscaled(), name=name)
    return graph.add(Reinterpret(output.quantization, name=name), graph.add(steps, *operands))
