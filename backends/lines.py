"""What the functions of every backend that work along lines of elements have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphdsl.nodes import Reduce, TensorInfo
from graphdsl.nodes.ordering import ArgMinMax
from graphdsl.nodes.scan import Scan

from .function import require
from .views import Order, View


def axes_of(node: Any) -> Sequence[int]:
    """Those that a line runs along."""
    return node.axes if isinstance(node, Reduce) else (node.axis,)


def is_long_product(node: Reduce | Scan, x: TensorInfo) -> bool:
    """Near one, the rounding errors of float32 products lean one way, and add up."""
    return isinstance(node, Reduce) and node.kind == "prod" and x.dtype == np.float32 and node.count(x.shape) > 4096


def require_total(node: Reduce | Scan, x: TensorInfo) -> None:
    require(node.kind not in ("max", "min"), "it is no total")
    require(not x.quantization, "codes have to become numbers first")


def require_extreme(node: Reduce | ArgMinMax, x: TensorInfo, y: TensorInfo) -> None:
    require(node.kind in ("max", "min"), "it is no extreme")
    require(isinstance(node, ArgMinMax) or x.quantization == y.quantization, "it changes the quantisation")


def term_of(node: Reduce | Scan) -> str:
    """What each element is to a total, as the kernels call it."""
    return {"prod": "FACTOR", "sum_square": "SQUARE"}.get(node.kind, "SUMMAND")


def result_order(x: View, axes: Sequence[int], rank: int) -> Order:
    """The layout of `x`, for a result of this rank, which may have dropped `axes`."""
    kept = [axis for axis in range(len(x.shape)) if rank == len(x.shape) or axis not in axes]
    return tuple(kept.index(axis) for axis in x.order if axis in kept)


def with_axes_of(x: View, axes: Sequence[int], result: View) -> View:
    """`result` with any of `axes` that it has dropped put back, at size one."""
    if len(result.shape) == len(x.shape):
        return result
    restored = result.reshape([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    assert restored, "axes of size one can be added to any view"
    return restored


def mirrored(view: View, axis: int) -> View:
    return view.slice([slice(None, None, -1 if each == axis else 1) for each in range(len(view.shape))])


class Keying(NamedTuple):
    """How elements become unsigned keys of their own size, of which the least comes first.

    A float's sign and magnitude are first made into one ascending number, in which the two zeros meet.
    """

    flip: int
    """The bits to invert."""
    infinity: int
    """Its bits, in a floating-point type."""
    nan: int
    """Its key."""

    @staticmethod
    def of(dtype: np.dtype[Any], largest_first: bool, nan_first: bool) -> Keying:
        ones = 2 ** (8 * dtype.itemsize) - 1
        flip = (ones // 2 + 1 if dtype.kind == "i" else 0) ^ (ones if largest_first else 0)
        infinity = int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}")) if dtype.kind == "f" else 0
        return Keying(flip, infinity, 0 if nan_first else ones)


def may_overflow(node: Reduce, x: TensorInfo) -> bool:
    """Whether a total that must not wrap could leave the range of an int64."""
    if x.dtype.kind == "f" or (node.policy == "wrap" and node.kind != "mean"):
        return False
    return node.kind == "prod" or x.dtype.itemsize > (2 if node.kind == "sum_square" else 4)
