"""Quantised operators. Most are read as dequantise -> float operator -> quantise, which is folded afterwards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Any

import numpy as np

from graphdsl.codes import dequantized
from graphdsl.nodes import (
    FLOAT32,
    Array,
    Concat,
    Elementwise,
    Operand,
    Permute,
    QuantizationInfo,
    Reduce,
    Tensor,
    activation,
    apply,
    checks,
)
from graphdsl.nodes.gather import Gather
from graphdsl.rows import F

from .dense import gemm, matmul
from .model_file import dtype_of
from .normalization import softmax
from .pools import global_pool, pool
from .table import Builder, converts, known, require
from .windows import convolution

_RUNTIME = "com.microsoft"


def _with_attributes_of(original: Callable[..., Any]) -> Callable[[F], F]:
    """A decorator for a converter that hands its `**attributes` on to `original`."""

    def declare(converter: F) -> F:
        own = [p for p in signature(converter).parameters.values() if p.kind is not Parameter.VAR_KEYWORD]
        passed_on = [p for p in signature(original).parameters.values() if p.kind is Parameter.KEYWORD_ONLY]
        converter.__dict__["__signature__"] = Signature(own + passed_on)
        return converter

    return declare


def _values(tensor: Tensor | None, what: str) -> Array:
    """A scale or zero point: one number, or a list. It is zero if omitted."""
    values = known(tensor, what) if tensor else np.zeros((), int)
    require(values.size == 1 or values.ndim == 1, f"{what} for each block or matrix")
    return values.reshape(()) if values.size == 1 else values


def _quantization(x: Tensor, scale: Tensor | None, zero_point: Tensor | None, axis: int) -> QuantizationInfo:
    scales, zero_points = np.broadcast_arrays(
        _values(scale, "a scale") if scale else 1, _values(zero_point, "a zero point")
    )
    along = checks.axis(axis, x.info.rank) if scales.ndim else None
    return QuantizationInfo(scales.tolist(), zero_points.tolist(), along)


@converts("QuantizeLinear", f"{_RUNTIME}.QuantizeLinear")
def quantize(
    build: Builder,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = zero_point.dtype if zero_point else dtype_of(output_dtype) if output_dtype else np.uint8
    division = dtype_of(precision) if precision else scale.dtype
    if block_size or division == np.float16 or not _are_known(scale, zero_point):
        scale, zero_point = (_spread(build, t, x, axis, block_size) for t in (scale, zero_point))
        steps = build.add(Elementwise(Operand(0) / Operand(1), dtype=division), x, scale)
        return build.add(Elementwise(apply("round", Operand(0)) + Operand(1), dtype=dtype), steps, zero_point)
    node = Elementwise(Operand(0), dtype=dtype, quantization=_quantization(x, scale, zero_point, axis))
    return build.relabel(build.add(node, x), None)


@converts("DequantizeLinear", f"{_RUNTIME}.DequantizeLinear")
def dequantize(
    build: Builder,
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    # int32 data is a bias, whose scale may be too small for a quantisation.
    if block_size or x.dtype == np.int32 or not _are_known(scale, zero_point):
        scale, zero_point = (_spread(build, t, x, axis, block_size) for t in (scale, zero_point))
        return build.add(Elementwise((Operand(0) - Operand(1)) * Operand(2), dtype=dtype), x, zero_point, scale)
    real = _real(build, (x, scale, zero_point), axis)
    return real if dtype == FLOAT32 else build.add(Elementwise(Operand(0), dtype=dtype), real)


@converts("DynamicQuantizeLinear")
def quantize_dynamically(build: Builder, x: Tensor) -> Sequence[Tensor]:
    extremes = [build.add(Reduce(kind, tuple(range(x.info.rank)), False), x) for kind in ("min", "max")]
    low, high = apply("min", Operand(0), 0), apply("max", Operand(1), 0)
    scale = build.compute(apply("select", high - low, (high - low) / 255, 1), *extremes)
    zero_point = build.add(
        Elementwise(apply("round", apply("neg", low) / Operand(1)), dtype=np.uint8), extremes[0], scale
    )
    return quantize(build, x, scale, zero_point), scale, zero_point


def _are_known(*tensors: Tensor | None) -> bool:
    return all(tensor.value is not None for tensor in tensors if tensor)


def _spread(build: Builder, parameter: Tensor | None, x: Tensor, axis: int, block_size: int) -> Tensor:
    """A scale or a zero point, made to broadcast against `x`."""
    if parameter is None:
        return build.constant(0, np.uint8)
    if parameter.info.size == 1:
        return build.reshape(parameter)
    axis = checks.axis(axis, x.info.rank)
    if block_size:
        return build.add(Gather(axis), parameter, build.constant(np.arange(x.shape[axis]) // block_size))
    return build.reshape(parameter, -1, *[1] * (x.info.rank - 1 - axis))


def _squeezed(build: Builder, x: Tensor) -> Tensor:
    return build.reshape(x) if x.info.size == 1 else x


def _real(build: Builder, operand: Sequence[Any], axis: int = 1) -> Tensor:
    """From codes, a scale and perhaps a zero point. A constant too gets a node, behind which its codes are found."""
    x, scale, zero_point = operand[0], operand[1], operand[2] if len(operand) > 2 else None
    return dequantized(build.graph, build.relabel(x, _quantization(x, scale, zero_point, axis)), build.name)


def _codes_like(build: Builder, x: Tensor, y: Tensor, scale: Tensor, zero_point: Tensor | None = None) -> Tensor:
    """The result `y` as codes, which without a zero point have the type of the input `x`."""
    return quantize(build, y, scale, zero_point or build.constant(0, x.dtype))


def _real_bias(build: Builder, bias: Tensor | None, *scales: Tensor) -> Tensor | None:
    if bias is None:
        return None
    program = Operand(0) * Operand(1) * Operand(2)
    return build.add(Elementwise(program, dtype=FLOAT32), bias, *(_squeezed(build, scale) for scale in scales))


@converts("QLinearConv")
@_with_attributes_of(convolution)
def linear_convolution(build: Builder, *inputs: Any, **attributes: Any) -> Tensor:
    x, weights, output, bias = inputs[:3], inputs[3:6], inputs[6:8], inputs[8] if len(inputs) > 8 else None
    operands = _real(build, x), _real(build, weights, axis=0), _real_bias(build, bias, x[1], weights[1])
    return quantize(build, convolution(build, *operands, **attributes), *output)


@converts("QLinearMatMul")
def linear_matmul(build: Builder, *inputs: Tensor) -> Tensor:
    y = matmul(build, _real(build, inputs[:3], axis=-2), _real(build, inputs[3:6], axis=-1))
    return quantize(build, y, *inputs[6:], axis=-2)


@converts(f"{_RUNTIME}.QGemm")
def linear_gemm(build: Builder, *inputs: Any, alpha: float = 1, transA: int = 0, transB: int = 0) -> Tensor:
    a, b, (bias, scale, zero_point) = inputs[:3], inputs[3:6], (*inputs[6:], None, None, None)[:3]
    operands = _real(build, a), _real(build, b, axis=0 if transB else 1), _real_bias(build, bias, a[1], b[1])
    y = gemm(build, *operands, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return _codes_like(build, a[0], y, scale, zero_point) if scale else y


def _whole_numbers(build: Builder, x: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    return build.relabel(x, _quantization(x, None, zero_point, axis))


def _sums(
    build: Builder, product: Callable[[Tensor], Tensor], x: Tensor, zero_point: Tensor | None, axis: int
) -> Tensor:
    """`product(x - zero_point)`. It is linear, so a zero point that is computed at run time can come off afterwards."""
    if zero_point is None or zero_point.value is not None or zero_point.info.size > 1:
        return product(_whole_numbers(build, x, zero_point, axis))
    alike = x.shape[-1:] if axis < 0 else x.shape[1:]
    ones = build.constant(np.ones((1,) * (x.info.rank - len(alike)) + alike, x.dtype))
    sums, of_ones = (product(_whole_numbers(build, codes, None, axis)) for codes in (x, ones))
    program = Operand(0) - Operand(1) * Operand(2)
    return build.add(Elementwise(program, "wrap", sums.dtype), sums, of_ones, build.reshape(zero_point))


@converts("ConvInteger")
@_with_attributes_of(convolution)
def integer_convolution(
    build: Builder,
    x: Tensor,
    weights: Tensor,
    x_zero_point: Tensor | None = None,
    weight_zero_point: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    filters = _whole_numbers(build, weights, weight_zero_point, 0)
    return _sums(build, lambda codes: convolution(build, codes, filters, **attributes), x, x_zero_point, axis=1)


@converts("MatMulInteger")
def integer_matmul(
    build: Builder, a: Tensor, b: Tensor, a_zero_point: Tensor | None = None, b_zero_point: Tensor | None = None
) -> Tensor:
    columns = _whole_numbers(build, b, b_zero_point, -1)
    return _sums(build, lambda codes: matmul(build, codes, columns), a, a_zero_point, axis=-2)


@converts(f"{_RUNTIME}.QLinearAdd", f"{_RUNTIME}.QLinearMul")
def linear_arithmetic(build: Builder, *inputs: Any) -> Tensor:
    program = Operand(0) + Operand(1) if build.operator == "QLinearAdd" else Operand(0) * Operand(1)
    y = build.compute(program, _real(build, inputs[:3]), _real(build, inputs[3:6]))
    return _codes_like(build, inputs[0], y, *inputs[6:])


@converts(f"{_RUNTIME}.QLinearConcat")
def linear_concat(build: Builder, scale: Tensor, zero_point: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    parts = [_real(build, inputs[start : start + 3]) for start in range(0, len(inputs), 3)]
    return quantize(build, build.add(Concat(axis), *parts), scale, zero_point)


def _on_one_tensor(build: Builder, inputs: tuple[Any, ...], function: Callable[[Tensor], Tensor]) -> Tensor:
    return _codes_like(build, inputs[0], function(_real(build, inputs[:3])), *inputs[3:])


@converts(f"{_RUNTIME}.QLinearSigmoid")
def linear_sigmoid(build: Builder, *inputs: Any) -> Tensor:
    return _on_one_tensor(build, inputs, lambda x: build.compute(activation("sigmoid"), x))


@converts(f"{_RUNTIME}.QLinearLeakyRelu")
def linear_leaky_relu(build: Builder, *inputs: Any, alpha: float = 0.01) -> Tensor:
    return _on_one_tensor(build, inputs, lambda x: build.compute(activation("leaky_relu", alpha), x))


@converts(f"{_RUNTIME}.QLinearSoftmax")
def linear_softmax(build: Builder, *inputs: Any, opset: int, axis: int = -1) -> Tensor:
    return _on_one_tensor(
        build, inputs, lambda x: softmax(replace(build, operator="Softmax", opset=opset), x, axis=axis)
    )


@converts(f"{_RUNTIME}.QLinearAveragePool", f"{_RUNTIME}.QLinearGlobalAveragePool")
@_with_attributes_of(pool)
def linear_pool(build: Builder, x: Tensor, *inputs: Any, channels_last: int = 0, **attributes: Any) -> Tensor:
    average: Callable[..., Any] = global_pool if "Global" in build.operator else partial(pool, **attributes)
    rank = x.info.rank
    if channels_last:
        x = build.add(Permute((0, rank - 1, *range(1, rank - 1))), x)
    y = _on_one_tensor(build, (x, *inputs), partial(average, build))
    return build.add(Permute((0, *range(2, rank), 1)), y) if channels_last else y
