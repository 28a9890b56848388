"""Elementwise operators and reductions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce, wraps
from typing import Any

import numpy as np

from graphdsl.nodes import Array, Elementwise, Operand, Program, Reduce, Tensor, activation, apply

from .host import NumpyFunction
from .model_file import dtype_of
from .table import CONVERTERS, Builder, Converter, converts, known, listed

_x, _y = Operand(0), Operand(1)


def _gelu(*, approximate: str = "none") -> Program:
    if approximate == "none":
        return activation("gelu")
    # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision far below zero.
    return _x * apply("sigmoid", (_x + _x * _x * _x * 0.044715) * math.sqrt(8 / math.pi))


def _selu(*, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Program:
    return activation("elu", alpha) * gamma


_PROGRAMS: dict[str, Any] = {
    "Abs": lambda: activation("abs"),
    "Add": lambda: _x + _y,
    "Celu": lambda *, alpha=1: apply("elu", _x / alpha, 1) * alpha,
    "Div": lambda: _x / _y,
    "Elu": lambda *, alpha=1: activation("elu", alpha),
    "Erf": lambda: activation("erf"),
    "Exp": lambda: activation("exp"),
    "Gelu": _gelu,
    "HardSigmoid": lambda *, alpha=0.2, beta=0.5: activation("hard_sigmoid", alpha, beta),
    "HardSwish": lambda: activation("hard_swish"),
    "LeakyRelu": lambda *, alpha=0.01: activation("leaky_relu", alpha),
    "Mish": lambda: _x * apply("tanh", activation("softplus")),
    "Mul": lambda: _x * _y,
    "PRelu": lambda: apply("leaky_relu", _x, _y),
    "Reciprocal": lambda: apply("div", 1, _x),
    "Relu": lambda: activation("relu"),
    "Selu": _selu,
    "Sigmoid": lambda: activation("sigmoid"),
    "Softplus": lambda: activation("softplus"),
    "Softsign": lambda: _x / (activation("abs") + 1),
    "Sqrt": lambda: activation("sqrt"),
    "Sub": lambda: _x - _y,
    "Swish": lambda *, alpha=1: activation("swish", alpha),
    "Tanh": lambda: activation("tanh"),
}


def _elementwise(program: Callable[..., Program]) -> Converter:
    @wraps(program)  # its keywords are the operator's attributes
    def convert(build: Builder, *operands: Tensor, **attributes: Any) -> Tensor:
        return build.compute(program(**attributes), *operands)

    return convert


CONVERTERS.update({operator: _elementwise(program) for operator, program in _PROGRAMS.items()})


@converts("Neg")
def negate(build: Builder, x: Tensor) -> Tensor:
    return build.compute(_x * _y, x, build.constant(-1, x.dtype))


@converts("Sum", "Mean", "Max", "Min")
def combine(build: Builder, *operands: Tensor) -> Tensor:
    program = apply({"Max": "max", "Min": "min"}.get(build.operator, "add"), _x, _y)
    result = reduce(lambda a, b: build.compute(program, a, b), operands)
    return build.compute(_x / len(operands), result) if build.operator == "Mean" else result


@converts("Clip")
def clip(build: Builder, x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    operands = [x]

    def bound(given: Tensor | float | None, unbounded: float) -> Program | float:
        """A literal where it can be, as backends apply those in registers."""
        if x.dtype.kind != "f" and given is None:
            limits = np.iinfo(x.dtype)
            given = build.constant(limits.min if unbounded < 0 else limits.max, x.dtype)
        if not isinstance(given, Tensor):
            return unbounded if given is None else given
        if given.value is not None and x.dtype.kind == "f":
            return float(given.value.item())
        operands.append(given)
        return Operand(len(operands) - 1)

    program = apply("clamp", _x, bound(min, -math.inf), bound(max, math.inf))
    return build.compute(program, *operands)


def power(build: Builder, x: Tensor, exponent: float) -> Tensor:
    """Floats to a fixed power."""
    if 0 < abs(exponent) <= 64 and exponent * 8 % 1 == 0:
        return build.compute(_by_squares_and_roots(_x, exponent), x)
    return build.add(NumpyFunction(_numpy_power), x, build.constant(exponent))


def _by_squares_and_roots(base: Program, exponent: float) -> Program:
    if exponent < 0:
        return apply("div", 1, _by_squares_and_roots(base, -exponent))
    if exponent % 1:
        root = _by_squares_and_roots(apply("sqrt", base), exponent % 1 * 2)
        return root if exponent < 1 else _by_squares_and_roots(base, exponent // 1) * root
    if exponent == 1:
        return base
    even = _by_squares_and_roots(base * base, exponent // 2)
    return even * base if exponent % 2 else even


def _numpy_power(x: Array, y: Array) -> Array:
    """NumPy refuses integers to a negative power, which ONNX truncates."""
    return np.asarray(np.power(x, y if np.all(y >= 0) else y.astype(np.float64))).astype(x.dtype)


@converts("Pow")
def raise_to_power(build: Builder, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind != "f" or y.value is None or y.value.size != 1:
        return build.add(NumpyFunction(_numpy_power), x, y)
    return power(build, build.reshape(x, *np.broadcast_shapes(x.shape, y.shape)), y.value.item())


@converts("Cast", "CastLike")
def cast(
    build: Builder, x: Tensor, like: Tensor | None = None, *, to: int = 0, saturate: int = 1, round_mode: str = "up"
) -> Tensor:
    """`saturate` and `round_mode` concern only 8-bit floats, which are refused."""
    dtype = like.dtype if like else dtype_of(to)
    if dtype == x.dtype:
        return x
    if x.value is not None:
        with np.errstate(all="ignore"):
            return build.constant(x.value.astype(dtype))
    if dtype.kind == "b":
        return build.add(NumpyFunction(np.not_equal), x, build.constant(0, x.dtype))
    return build.add(Elementwise(_x, "wrap", dtype), x)


# What is applied to the elements, how they are reduced, and what is applied to the result.
_REDUCTIONS: dict[str, tuple[Program | None, str, Program | None]] = {
    "ReduceL1": (activation("abs"), "sum", None),
    "ReduceL2": (activation("square"), "sum", activation("sqrt")),
    "ReduceMax": (None, "max", None),
    "ReduceMean": (None, "mean", None),
    "ReduceMin": (None, "min", None),
    "ReduceProd": (None, "prod", None),
    "ReduceSum": (None, "sum", None),
    "ReduceSumSquare": (activation("square"), "sum", None),
}


@converts(*_REDUCTIONS)
def reduction(
    build: Builder,
    x: Tensor,
    axes: Tensor | Sequence[int] | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    before, kind, after = _REDUCTIONS[build.operator]
    over = tuple(listed(axes, "axes") or range(0 if noop_with_empty_axes else x.info.rank))
    x = build.compute(before, x) if before else x
    if kind == "prod" or x.dtype.kind != "f":  # as in shape arithmetic
        values = known(x, f"{x.dtype} data")
        x = build.constant(getattr(np, kind)(values, over, keepdims=bool(keepdims)), x.dtype)
    elif over:
        x = build.add(Reduce(kind, over, bool(keepdims)), x)
    return build.compute(after, x) if after else x
