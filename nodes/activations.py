"""The named activation functions, as elementwise programs. `a` and `b` are Arm Compute Library's."""

from functools import cache
from inspect import signature
from math import inf
from typing import Any

from . import checks
from .errors import GraphError
from .program import Operand, Program, apply

_x = Operand(0)

ACTIVATIONS: dict[str, Any] = {
    "identity": lambda: _x,
    "relu": lambda: apply("clamp", _x, 0, inf),
    "relu6": lambda: apply("clamp", _x, 0, 6),
    "bounded_relu": lambda a=6: apply("clamp", _x, 0, a),
    "lu_bounded_relu": lambda a=6, b=0: apply("clamp", _x, b, a),
    "leaky_relu": lambda a=0.01: apply("leaky_relu", _x, a),
    "soft_relu": lambda: apply("softplus", _x),
    "elu": lambda a=1: apply("elu", _x, a),
    "logistic": lambda: apply("sigmoid", _x),
    "hard_sigmoid": lambda a=0.2, b=0.5: apply("clamp", apply("multiply_add", _x, a, b), 0, 1),
    "tanh": lambda a=1, b=1: apply("tanh", _x) if a == b == 1 else apply("tanh", _x * b) * a,
    "linear": lambda a=1, b=0: apply("multiply_add", _x, a, b),
    "abs": lambda: apply("abs", _x),
    "square": lambda: _x * _x,
    "sqrt": lambda: apply("sqrt", _x),
    "exp": lambda: apply("exp", _x),
    "erf": lambda: apply("erf", _x),
    "hard_swish": lambda: apply("hard_swish", _x),
    "swish": lambda a=1: apply("silu", _x) if a == 1 else _x * apply("sigmoid", _x * a),
    "gelu": lambda: apply("gelu", _x),
}
ACTIVATIONS |= {
    "sigmoid": ACTIVATIONS["logistic"],
    "silu": ACTIVATIONS["swish"],
    "softplus": ACTIVATIONS["soft_relu"],
}


@cache
def _with_defaults(function: str) -> Program:
    """One object for all the layers of a kind, so that its terms and its hash are worked out once."""
    program: Program = ACTIVATIONS[function]()
    return program


def activation(function: str, a: float | None = None, b: float | None = None) -> Program:
    """The program of the activation called `function`."""
    build = ACTIVATIONS[checks.choice("the activation", function, ACTIVATIONS)]
    given = {key: checks.number(key, value) for key, value in {"a": a, "b": b}.items() if value is not None}
    if not given:
        return _with_defaults(function)
    if surplus := sorted(given.keys() - signature(build).parameters):
        raise GraphError(f"the activation {function!r} takes no parameter {surplus[0]}, got {given}")
    program: Program = build(**given)
    return program
