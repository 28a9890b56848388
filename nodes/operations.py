"""The table of scalar operations that elementwise programs are made of."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .tensor_info import Array


class Operation(NamedTuple):
    arity: int
    on_floats: Callable[..., Array]
    on_integers: Callable[..., Array] | None = None


def _exact(arity: int, function: Callable[..., Array]) -> Operation:
    return Operation(arity, function, function)


def _clamp(x: Array, low: Array, high: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(x, low), high))


def _sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def _truncating_division(a: Array, b: Array) -> Array:
    """Rounds toward zero, as C and ONNX do. Dividing by zero gives zero, as in NumPy."""
    return np.asarray(abs(a) // np.maximum(abs(b), 1) * np.sign(a) * np.sign(b))


_erf = np.vectorize(math.erf, otypes=[float])
_erfc = np.vectorize(math.erfc, otypes=[float])

REPRODUCIBLE = frozenset({"add", "sub", "mul", "div", "max", "min", "abs", "clamp", "leaky_relu"})
"""The operations that round at most once, and so give the same float32 everywhere."""

OPERATIONS = {
    "add": _exact(2, np.add),
    "sub": _exact(2, np.subtract),
    "mul": _exact(2, np.multiply),
    "div": Operation(2, np.divide, _truncating_division),
    "max": _exact(2, np.maximum),
    "min": _exact(2, np.minimum),
    "abs": _exact(1, np.abs),
    "clamp": _exact(3, _clamp),
    "multiply_add": Operation(3, lambda x, scale, shift: x * scale + shift),
    "sqrt": Operation(1, np.sqrt),
    "exp": Operation(1, np.exp),
    "erf": Operation(1, _erf),
    "tanh": Operation(1, np.tanh),
    "sigmoid": Operation(1, _sigmoid),
    "softplus": Operation(1, lambda x: np.logaddexp(x, 0)),
    "leaky_relu": Operation(2, lambda x, slope: np.where(x > 0, x, x * slope)),
    "elu": Operation(2, lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x))),
    "silu": Operation(1, lambda x: x * _sigmoid(x)),
    "hard_swish": Operation(1, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    "gelu": Operation(1, lambda x: x * _erfc(-x / math.sqrt(2)) / 2),
}
