"""Matrix products, attention, softmax, normalisation and recurrent layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from graphdsl import (
    AttentionLayer,
    GRULayer,
    InputLayer,
    LayerNormalizationLayer,
    LogSoftmaxLayer,
    LSTMLayer,
    MatMulLayer,
    QuantizationInfo,
    SoftmaxLayer,
    Stream,
    SubStream,
)
from graphdsl.nodes import Array

from .case import Case, case, noise, onnx_runtime, stream_of


def _inputs(arrays: Sequence[Array], quantization: QuantizationInfo | None = None) -> list[Stream]:
    stream = Stream()
    return [SubStream(stream) << InputLayer(x.shape, x.dtype, quantization=quantization) for x in arrays]


def _in_torch(function: Callable[..., object], *arrays: Array, **options: Any) -> Callable[[], object]:
    return partial(function, *map(torch.from_numpy, arrays), **options)


@case("MatMul", small=((33, 47), (47, 29)), large=((1001, 997), (997, 1003)))
@case("MatMul, batched", small=((3, 17, 31), (3, 31, 19)), large=((48, 197, 63), (48, 63, 197)))
@case("MatMul, tiny matrices", small=((11, 4, 4), (11, 4, 4)), large=((50001, 4, 4), (50001, 4, 4)))
@case("MatMul, few rows", small=((5, 67), (67, 129)), large=((5, 2047), (2047, 2049)))
@case("MatMul, few columns", small=((129, 67), (67, 3)), large=((20001, 255), (255, 3)))
@case("MatMul, matrix by vector", small=((65, 67), (67,)), large=((2049, 2047), (2047,)))
@case("MatMul, vector by matrix", small=((67,), (67, 65)), large=((2047,), (2047, 2049)))
def matmul(shapes: Sequence[Sequence[int]], dtype: str = "float32") -> Case:
    arrays = [noise(shape, dtype) for shape in shapes]
    a, b = _inputs(arrays)
    peers = {
        "NumPy": partial(np.matmul, *arrays),
        "PyTorch": _in_torch(torch.matmul, *arrays),
        "ONNX Runtime": onnx_runtime("MatMul", arrays),
    }
    return Case(SubStream(a) << MatMulLayer(a, b), arrays, peers)


_doubles = partial(matmul, dtype="float64")
case("MatMul, float64", small=((33, 47), (47, 29)), large=((1001, 997), (997, 1003)))(_doubles)
case("MatMul, float64, batched", small=((3, 17, 31), (3, 31, 19)), large=((48, 197, 63), (48, 63, 197)))(_doubles)
case("MatMul, float64, matrix by vector", small=((65, 67), (67,)), large=((1449, 1447), (1447,)))(_doubles)
case("MatMul, float64, vector by matrix", small=((67,), (67, 65)), large=((1447,), (1447, 1449)))(_doubles)


@case("MatMul, 8-bit", small=((33, 47), (47, 29)), large=((1001, 997), (997, 1003)))
def integer_matmul(shapes: Sequence[Sequence[int]]) -> Case:
    arrays = [noise(shapes[0], np.uint8), noise(shapes[1], np.int8)]
    a, b = _inputs(arrays, QuantizationInfo(1, 3))
    peer = onnx_runtime("MatMulInteger", arrays, np.array(3, np.uint8), np.array(3, np.int8))
    return Case(SubStream(a) << MatMulLayer(a, b), arrays, {"ONNX Runtime": peer})


@case("Attention", small=(4, 17, 17, 32, False), large=(12, 577, 577, 64, False))
@case("Attention, causal", small=(4, 17, 17, 32, True), large=(8, 1023, 1023, 64, True))
@case("Attention, one query", small=(4, 1, 33, 32, False), large=(16, 1, 2047, 64, False))
def attention(size: tuple[int, int, int, int, bool]) -> Case:
    heads, queries, keys, depth, causal = size
    arrays = [noise((1, heads, length, depth), seed=seed) for seed, length in enumerate((queries, keys, keys))]
    query, key, value = _inputs(arrays)
    peers = {
        "PyTorch": _in_torch(functional.scaled_dot_product_attention, *arrays, is_causal=causal),
        "ONNX Runtime": onnx_runtime("Attention", arrays, opset=23, is_causal=int(causal)),
    }
    return Case(query << AttentionLayer(key, value, causal=causal), arrays, peers)


def _softmax(operator: str, size: tuple[Sequence[int], int]) -> Case:
    x, axis = noise(size[0]), size[1]
    layer, function = (SoftmaxLayer, torch.softmax) if operator == "Softmax" else (LogSoftmaxLayer, torch.log_softmax)
    peers = {"PyTorch": _in_torch(function, x, dim=axis), "ONNX Runtime": onnx_runtime(operator, [x], axis=axis)}
    return Case(stream_of(x, layer(axis)), [x], peers)


for _operator in "Softmax", "LogSoftmax":
    _make = partial(_softmax, _operator)
    case(_operator, small=((1, 1001), -1), large=((1023, 1001), -1))(_make)
    case(f"{_operator}, short rows", small=((101, 5), -1), large=((100001, 5), -1))(_make)
    case(f"{_operator}, over channels", small=((1, 21, 9, 9), 1), large=((1, 21, 257, 257), 1))(_make)


@case("LayerNormalization", small=(17, 385), large=(1577, 769))
def layer_normalization(shape: tuple[int, int]) -> Case:
    x, scale, shift = noise(shape), noise(shape[1:], seed=1), noise(shape[1:], seed=2)
    peers = {
        "PyTorch": _in_torch(lambda x, *affine: functional.layer_norm(x, shape[1:], *affine), x, scale, shift),
        "ONNX Runtime": onnx_runtime("LayerNormalization", [x], scale, shift),
    }
    return Case(stream_of(x, LayerNormalizationLayer(weights=scale, bias=shift)), [x], peers)


def _recurrent(operator: str, size: tuple[int, int, int, int, int]) -> Case:
    steps, batch, inputs, units, directions = size
    x, direction = noise((steps, batch, inputs)), "bidirectional" if directions == 2 else "forward"
    module = getattr(torch.nn, operator)(inputs, units, bidirectional=directions == 2)
    rows = len(module.weight_ih_l0)
    weights = [noise((directions, rows, width)) / np.float32(width**0.5) for width in (inputs, units)]
    options = {"hidden_size": units, "direction": direction} | ({"linear_before_reset": 1} if operator == "GRU" else {})
    peers = {"PyTorch": _in_torch(module, x), "ONNX Runtime": onnx_runtime(operator, [x], *weights, **options)}
    layer = (LSTMLayer if operator == "LSTM" else GRULayer)(units, direction=direction, batch_first=False)
    return Case(stream_of(x, layer), [x], peers)


for _operator in "LSTM", "GRU":
    _make_recurrent = partial(_recurrent, _operator)
    case(f"{_operator}, both ways", small=(81, 1, 97, 48, 2), large=(161, 1, 511, 256, 2))(_make_recurrent)
    case(f"{_operator}, one way", small=(101, 1, 41, 129, 1), large=(33, 1, 511, 1023, 1))(_make_recurrent)
    case(f"{_operator}, batched", small=(17, 7, 33, 65, 1), large=(33, 63, 255, 257, 1))(_make_recurrent)
