"""Arithmetic, bits, casts, choices and functions of single elements."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from onnx.helper import np_dtype_to_tensor_dtype

import graphdsl as g
from graphdsl.nodes import Array, Elementwise, Operand, apply

from .case import Case, case, noise, onnx_runtime, stream_of

_plane = partial(case, small=(37, 53), large=(2001, 2047))
_images = partial(case, small=(1, 18, 13, 11), large=(2, 126, 113, 111))
_TAIL = g.IdentityLayer()


def _input(x: Array, quantization: g.QuantizationInfo | None = None) -> g.InputLayer:
    return g.InputLayer(x.shape, x.dtype, quantization=quantization)


def _torch(function: Callable[..., Any], *arrays: Array) -> Callable[[], object]:
    return partial(function, *map(torch.from_numpy, arrays))


def _wrapping_sum(dtype: str, shape: tuple[int, ...]) -> Case:
    a, b = noise(shape, dtype), noise(shape, dtype, 1)
    peers = {
        "NumPy": partial(np.add, a, b),
        "PyTorch": _torch(torch.add, a, b),
        "ONNX Runtime": onnx_runtime("Add", [a, b]),
    }
    return Case(stream_of(a, g.EltwiseLayer(_TAIL, _input(b), "add", policy="wrap")), [a, b], peers)


def _saturating(op: str, first: str, second: str, result: str, shape: tuple[int, ...]) -> Case:
    a, b = noise(shape, first), noise(shape, second, 1)
    function, depth = {"add": cv2.add, "mul": cv2.multiply}[op], {"uint8": cv2.CV_8U, "int16": cv2.CV_16S}[result]
    stream = stream_of(a, g.EltwiseLayer(_TAIL, _input(b), op, dtype=result))
    return Case(stream, [a, b], {"OpenCV": partial(function, a, b, dtype=depth)})


def _quantised_sum(shape: tuple[int, ...]) -> Case:
    a, b = noise(shape, np.uint8), noise(shape, np.uint8, 1)
    kinds = [g.QuantizationInfo(*each) for each in ((0.3, 120), (0.7, 90), (0.9, 128))]
    stream = (
        g.Stream() << _input(a, kinds[0]) << g.EltwiseLayer(_TAIL, _input(b, kinds[1]), "add", quantization=kinds[2])
    )
    peers = {
        "OpenCV": partial(cv2.addWeighted, a, 0.3 / 0.9, b, 0.7 / 0.9, 128 - (0.3 * 120 + 0.7 * 90) / 0.9),
    }
    return Case(stream, [a, b], peers)


def _fixed_point(op: str, dtype: str, shape: tuple[int, ...]) -> Case:
    a, b, kind = noise(shape, dtype), noise(shape, dtype, 1), g.QuantizationInfo(1 / 32)
    stream = g.Stream() << _input(a, kind) << g.EltwiseLayer(_TAIL, _input(b, kind), op)
    peer = partial(cv2.add, a, b) if op == "add" else partial(cv2.multiply, a, b, scale=1 / 32)
    return Case(stream, [a, b], {"OpenCV": peer})


def _bitwise(name: str, dtype: str, shape: tuple[int, ...]) -> Case:
    arrays = [noise(shape, dtype, seed) for seed in range(1 if name == "Not" else 2)]
    function = f"bitwise_{name.lower()}"
    peers = {
        "NumPy": partial(getattr(np, function), *arrays),
        "PyTorch": _torch(getattr(torch, function), *arrays),
        "OpenCV": partial(getattr(cv2, function), *arrays),
        "ONNX Runtime": onnx_runtime(f"Bitwise{name}", arrays),
    }
    return Case(stream_of(arrays[0], getattr(g, f"Bitwise{name}Layer")(*map(_input, arrays[1:]))), arrays, peers)


def _cast(source: str, target: str, shape: tuple[int, ...]) -> Case:
    x = noise(shape, source)
    peers = {
        "NumPy": partial(x.astype, target),
        "PyTorch": partial(torch.from_numpy(x).to, getattr(torch, target)),
        "ONNX Runtime": onnx_runtime("Cast", [x], to=np_dtype_to_tensor_dtype(np.dtype(target))),
    }
    return Case(stream_of(x, g.CastLayer(target)), [x], peers)


def _function(operator: str, arity: int, dtype: str, shape: tuple[int, ...]) -> Case:
    name, arrays = operator.lower(), [abs(noise(shape, dtype, seed)) + 0.1 for seed in range(arity)]
    peers = {
        "NumPy": partial(getattr(np, name), *arrays),
        "PyTorch": _torch(getattr(torch, name), *arrays),
        "ONNX Runtime": onnx_runtime(operator, arrays),
    }
    node = Elementwise(apply(name, *map(Operand, range(arity))))
    return Case(stream_of(arrays[0], g.NodeLayer(node, _TAIL, *map(_input, arrays[1:]))), arrays, peers)


for _type in "uint8", "int16", "int64", "float16", "float32", "float64":
    _plane(f"Add {_type}")(partial(_wrapping_sum, _type))
for _op, *_types in [
    ("add", "uint8", "uint8", "uint8"),
    ("add", "int16", "int16", "int16"),
    ("add", "uint8", "uint8", "int16"),
    ("add", "uint8", "int16", "int16"),
    ("mul", "uint8", "uint8", "uint8"),
    ("mul", "int16", "int16", "int16"),
]:
    _plane(f"{_op.title()} {_types[0]} and {_types[1]} to {_types[2]}, saturating")(partial(_saturating, _op, *_types))
_plane("Add asymmetric 8-bit")(_quantised_sum)
for _op, _type in ("add", "int8"), ("add", "int16"), ("mul", "int16"):
    _plane(f"{_op.title()} fixed-point {_type}")(partial(_fixed_point, _op, _type))
for _name, _type in ("Not", "uint8"), ("And", "uint8"), ("Or", "int16"), ("Xor", "int32"):
    _plane(f"Bitwise{_name} {_type}")(partial(_bitwise, _name, _type))
for _source, _target in [
    ("uint8", "float32"),
    ("float32", "uint8"),
    ("float32", "int32"),
    ("int64", "float32"),
    ("float32", "float16"),
    ("float16", "float32"),
]:
    _plane(f"Cast {_source} to {_target}")(partial(_cast, _source, _target))
for _name, _arity in ("Log", 1), ("Pow", 2), ("Sin", 1), ("Atan", 1), ("Floor", 1):
    _plane(f"Function {_name}")(partial(_function, _name, _arity, "float32"))
for _name in "Exp", "Log", "Tanh":
    _plane(f"Function {_name}, float64")(partial(_function, _name, 1, "float64"))


@_plane("Comparison")
def _comparison(shape: tuple[int, ...]) -> Case:
    a, b = noise(shape), noise(shape, seed=1)
    peers = {
        "NumPy": partial(np.less, a, b),
        "PyTorch": _torch(torch.lt, a, b),
        "OpenCV": partial(cv2.compare, a, b, cv2.CMP_LT),
        "ONNX Runtime": onnx_runtime("Less", [a, b]),
    }
    return Case(stream_of(a, g.ComparisonLayer(_input(b), "less")), [a, b], peers)


@_plane("Select")
def _select(shape: tuple[int, ...]) -> Case:
    arrays = [noise(shape, seed=2) > 0, noise(shape), noise(shape, seed=1)]
    peers = {
        "NumPy": partial(np.where, *arrays),
        "PyTorch": _torch(torch.where, *arrays),
        "ONNX Runtime": onnx_runtime("Where", arrays),
    }
    return Case(stream_of(arrays[0], g.SelectLayer(_TAIL, *map(_input, arrays[1:]))), arrays, peers)


@_images("PRelu")
def _prelu(shape: tuple[int, ...]) -> Case:
    x, slopes = noise(shape), noise(shape[1:2], seed=1)
    peers = {
        "PyTorch": _torch(torch.prelu, x, slopes),
        "ONNX Runtime": onnx_runtime("PRelu", [x], slopes[:, None, None]),
    }
    return Case(stream_of(x, g.PReluLayer(weights=slopes)), [x], peers)


@_images("Scale")
def _scale(shape: tuple[int, ...]) -> Case:
    x, weights, bias = noise(shape), noise(shape[1:2], seed=1), noise(shape[1:2], seed=2)
    peer = _torch(torch.addcmul, bias[:, None, None], x, weights[:, None, None])
    return Case(stream_of(x, g.ScaleLayer(weights, bias)), [x], {"PyTorch": peer})


@case("NormalizePlanarYUV of channels-last bytes", small=(37, 53), large=(1081, 1919))
def _normalize(size: tuple[int, int]) -> Case:
    frame, mean, std = noise((1, *size, 3), np.uint8), np.float32([124, 116, 104]), np.float32([58, 57, 57])
    planar, parameters = (
        torch.from_numpy(frame).permute(0, 3, 1, 2),
        torch.tensor(np.stack([mean, std]))[..., None, None],
    )
    peers = {
        "PyTorch": lambda: (planar.contiguous() - parameters[0]).div_(parameters[1]),
        "OpenCV": partial(cv2.dnn.blobFromImage, frame[0], 1 / 57, mean=mean.tolist()),
    }
    return Case(stream_of(frame, g.PermuteLayer((0, 3, 1, 2)), g.NormalizePlanarYUVLayer(mean, std)), [frame], peers)


@_images("YOLO")
def _yolo(shape: tuple[int, ...]) -> Case:
    x = noise(shape)
    anchors = torch.from_numpy(x).unflatten(1, (-1, 9))

    def in_pytorch() -> torch.Tensor:
        y = anchors.sigmoid()
        y[:, :, 2:4] = anchors[:, :, 2:4]
        return y

    return Case(stream_of(x, g.YOLOLayer(4)), [x], {"PyTorch": in_pytorch})
