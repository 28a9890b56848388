"""Checks that turn the values a user wrote into plain Python ones, or refuse them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from math import inf
from numbers import Real
from typing import TypeVar

import numpy as np

from .errors import GraphError

T = TypeVar("T")

_FLOAT32 = np.finfo(np.float32)


def integer(what: str, value: object, minimum: int | None = None, maximum: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise GraphError(f"{what} must be an integer, got {value!r}")
    if minimum is not None and value < minimum:
        raise GraphError(f"{what} must be at least {minimum}, got {value}")
    if maximum is not None and value > maximum:
        raise GraphError(f"{what} must be at most {maximum}, got {value}")
    return int(value)


def integers(what: str, values: object, minimum: int | None = None, maximum: int | None = None) -> tuple[int, ...]:
    if not isinstance(values, tuple | list):
        raise GraphError(f"{what} must be a sequence of integers, got {values!r}")
    low, high = -inf if minimum is None else minimum, inf if maximum is None else maximum
    if all(type(value) is int and low <= value <= high for value in values):
        return tuple(values)  # the usual case, without the cost of a message
    each = f"each of {what} {values}"
    return tuple(integer(each, value, minimum, maximum) for value in values)


def number(what: str, value: object) -> float:
    if not isinstance(value, Real):
        raise GraphError(f"{what} must be a number, got {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise GraphError(f"{what} is too large for a float") from None


def finite(what: str, value: object) -> float:
    real = number(what, value)
    if not -inf < real < inf:
        raise GraphError(f"{what} must be finite, got {value}")
    return real


def non_negative(what: str, value: object) -> float:
    real = number(what, value)
    if not 0 <= real < inf:
        raise GraphError(f"{what} must be finite and not negative, got {value}")
    return real


def within(what: str, value: object, low: float = -inf, high: float = inf) -> float:
    real = number(what, value)
    if not low <= real <= high:
        raise GraphError(f"{what} must lie between {low:g} and {high:g}, got {value}")
    return real


def positive(what: str, value: object) -> float:
    real = number(what, value)
    if not float(_FLOAT32.tiny) <= real <= float(_FLOAT32.max):
        raise GraphError(f"{what} must be positive and finite, got {value}")
    return real


def positives(what: str, values: object, count: int | None = None) -> tuple[float, ...]:
    """One number stands for a list of it: `count` times over, if that many are needed."""
    listed = values.tolist() if isinstance(values, np.ndarray) else values
    listed = listed if isinstance(listed, tuple | list) else [listed] * (count or 1)
    if count not in (None, len(listed)):
        raise GraphError(f"{what} must be one number or {count}, got {values}")
    return tuple(positive(what, value) for value in listed)


def flag(what: str, value: object) -> bool:
    if not isinstance(value, int | np.bool_):
        raise GraphError(f"{what} must be a bool, got {value!r:.80}")
    return bool(value)


def iterator(what: str, values: Iterable[T], of: str) -> Iterator[T]:
    """A string or a mapping is refused too: nobody means its letters or its keys."""
    message = f"{what} must be a list or another iterable of {of}, got a {type(values).__name__}"
    if isinstance(values, str | Mapping):
        raise GraphError(message)
    try:
        return iter(values)
    except TypeError as error:
        raise GraphError(message) from error


def choice(what: str, value: T, choices: Collection[object]) -> T:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise GraphError(f"{what} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def axis(value: object, rank: int) -> int:
    """The axis counted from the front."""
    index = integer("axis", value)
    if not -rank <= index < rank:
        raise GraphError(f"axis {index} is out of range for a tensor of rank {rank}")
    return index % rank


def axes(values: object, rank: int) -> tuple[int, ...]:
    """Distinct axes, counted from the front."""
    resolved = tuple(axis(value, rank) for value in integers("axes", values))
    if len(set(resolved)) != len(resolved):
        raise GraphError(f"axes must be distinct, got {values}")
    return resolved
