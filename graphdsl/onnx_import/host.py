"""Operators that no backend has a function for. They fold on constants, and otherwise run in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from graphdsl.nodes import Array, GraphError, Node, Tensor, TensorInfo, checks
from graphdsl.nodes.movement import resized
from graphdsl.nodes.tensor_info import require_floats

from .table import Builder, converts

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Where": np.where,
    "Xor": np.logical_xor,
}


@dataclass(frozen=True, eq=False)
class NumpyFunction(Node):
    """An elementwise function that is not among the operations of programs."""

    function: Callable[..., Array]

    def infer(self, *operands: TensorInfo) -> TensorInfo:
        sample = self.function(*(np.ones(1, operand.dtype) for operand in operands))
        return TensorInfo(np.broadcast_shapes(*(operand.shape for operand in operands)), sample.dtype)

    def reference(self, *operands: Array) -> Array:
        return self.function(*operands)


@dataclass(frozen=True, eq=False)
class ArgExtremum(Node):
    """The first or `last` index of the `largest` or smallest element along `axis`, which keeps a size of 1."""

    axis: int
    largest: bool
    last: bool

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.integer("the length of the axis", x.shape[self.axis], minimum=1)
        return TensorInfo(resized(x.shape, self.axis, 1), np.int64)

    def reference(self, x: Array) -> Array:
        find = np.argmax if self.largest else np.argmin
        if self.last:
            return np.asarray(x.shape[self.axis] - 1 - find(np.flip(x, self.axis), self.axis, keepdims=True))
        return np.asarray(find(x, self.axis, keepdims=True))


@dataclass(frozen=True, eq=False)
class Gather(Node):
    """The elements at `indices` along `axis`, as `numpy.take` picks them."""

    axis: int

    def infer(self, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
        if indices.dtype.kind != "i":
            raise GraphError(f"indices must be signed integers, got {indices}")
        return x.with_shape((*x.shape[: self.axis], *indices.shape, *x.shape[self.axis + 1 :]))

    def reference(self, x: Array, indices: Array) -> Array:
        return np.take(x, from_front(indices, x.shape[self.axis]), self.axis)


def from_front(indices: Array, length: int) -> Array:
    if np.any((indices < -length) | (indices >= length)):
        raise GraphError(f"indices must lie within an axis of size {length}, got {indices.min()} to {indices.max()}")
    return np.where(indices < 0, indices + length, indices)


@dataclass(frozen=True, eq=False)
class LogSoftmax(Node):
    """The logarithm of the softmax along `axis`, which stays finite where the softmax underflows."""

    axis: int = -1

    def infer(self, x: TensorInfo) -> TensorInfo:
        checks.axis(self.axis, x.rank)
        require_floats(x)
        return x

    def reference(self, x: Array) -> Array:
        shifted = x.astype(np.float64) - x.max(self.axis, keepdims=True, initial=-np.inf)
        return np.asarray(shifted - np.logaddexp.reduce(shifted, self.axis, keepdims=True))


@converts(*_FUNCTIONS)
def numpy_function(build: Builder, *operands: Tensor) -> Tensor:
    return build.add(NumpyFunction(_FUNCTIONS[build.operator]), *operands)


@converts("Mod")
def remainder(build: Builder, a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return build.add(NumpyFunction(np.fmod if fmod else np.mod), a, b)


@converts("ArgMax", "ArgMin")
def arg_extremum(build: Builder, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    axis = checks.axis(axis, x.info.rank)
    indices = build.add(ArgExtremum(axis, build.operator == "ArgMax", bool(select_last_index)), x)
    return indices if keepdims else build.reshape(indices, *x.shape[:axis], *x.shape[axis + 1 :])
