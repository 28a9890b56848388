"""Matrix products and determinants."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from graphdsl.nodes import (
    ArgMinMax,
    Array,
    FullyConnected,
    Gather,
    GatherElements,
    Graph,
    GraphError,
    MatMul,
    Node,
    Operand,
    Permute,
    Reduce,
    Tensor,
    TensorInfo,
    apply,
)
from graphdsl.nodes.composite import Parts
from graphdsl.nodes.graph import infer
from graphdsl.nodes.loop import add_loop
from graphdsl.nodes.movement import filled
from graphdsl.nodes.tensor_info import require_floats

from .table import Builder, converts


@converts("Gemm")
def gemm(
    build: Builder,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    x = _transposed(build, a) if transA and a.info.rank > 1 else a
    weights = b if transB else _transposed(build, b)
    if x.dtype.kind in "iu" and not x.info.quantization:
        product = _on_integers(build, x, _transposed(build, weights))
    elif alpha == beta == 1 and (c is None or c.shape == weights.shape[:1]):
        return build.add(FullyConnected(), x, weights, c)
    else:
        product = build.add(FullyConnected(), x, weights)
    if c is None or beta == 0:
        return build.compute(Operand(0) * alpha, product)
    return build.compute(Operand(0) * alpha + Operand(1) * beta, product, c)


@converts("MatMul")
def matmul(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind in "iu" and not a.info.quantization:
        return _on_integers(build, a, b)
    if b.value is None or b.info.rank != 2 or b.info.quantization:
        return build.add(MatMul(), a, b)
    return build.add(FullyConnected(), a, _transposed(build, b))


def _on_integers(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    """Every product is written out. Models do this only for a few indices."""
    _, (result,) = infer(MatMul(), [TensorInfo(a.shape), TensorInfo(b.shape)])
    rows = build.reshape(a, *a.shape, 1)
    columns = build.reshape(b, *b.shape, 1) if b.info.rank == 1 else build.reshape(b, *b.shape[:-2], 1, *b.shape[-2:])
    products = build.compute(Operand(0) * Operand(1), rows, columns)
    return build.reshape(build.add(Reduce("sum", (-2,), policy="wrap"), products), *result.shape)


@converts("Det")
def determinant(build: Builder, matrices: Tensor) -> Tensor:
    return build.add(Determinant(), matrices)


@dataclass(frozen=True, eq=False)
class Determinant(Node):
    """Of each square matrix."""

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_floats(x)
        if x.rank < 2 or x.shape[-1] != x.shape[-2]:
            raise GraphError(f"expected square matrices, got shape {x.shape}")
        return x.with_shape(x.shape[:-2])

    def reference(self, x: Array) -> Array:
        return np.asarray(np.linalg.det(x.astype(np.float64)))

    def expand(self, graph: Graph, x: Tensor) -> Tensor:
        """Gaussian elimination in float64, a column at a time. The pivots' product could overflow on its way."""
        parts, count, size = Parts(graph, self.name), math.prod(x.shape[:-2]), x.shape[-1]
        matrices = parts.cast(parts.reshape(x, count, size, size), np.float64)
        unused, sign, logarithm = (
            filled(graph, matrices.info.with_shape((count, rows, 1)), value)
            for rows, value in ((size, 1), (1, 1), (1, 0))
        )
        columns = parts.constant(np.arange(size)[:, None], np.int32)
        *_, sign, logarithm = add_loop(parts, _eliminate, [columns], [matrices, unused, sign, logarithm])
        result = parts.compute(lambda sign, size: sign * apply("exp", size), sign, logarithm, like=x.info)
        return parts.reshape(result, *x.shape[:-2])


def _eliminate(
    parts: Parts, index: Tensor, matrices: Tensor, unused: Tensor, sign: Tensor, logarithm: Tensor
) -> list[Tensor]:
    """The pivot's row becomes zero rather than move up. Each unused row above it would have been a swap."""
    compute, (count, size, _) = partial(parts.compute, like=matrices.info), matrices.shape
    column, rows = parts.add(Gather(2), matrices, index), parts.constant(np.arange(size)[:, None], np.int64)
    chosen = parts.add(ArgMinMax("max", 1, keep_dims=True), compute(partial(apply, "abs"), column))
    pivot = parts.add(GatherElements(1), column, chosen)
    row = parts.add(GatherElements(1), matrices, parts.broadcast(chosen, count, 1, size))
    factors = compute(lambda x, pivot: apply("select", pivot, x / pivot, 0), column, pivot)
    swaps = parts.add(Reduce("sum", (1,)), compute(lambda x, i, j: x * apply("less", i, j), unused, rows, chosen))
    kept = compute(lambda x, i, j: x * apply("not_equal", i, j), unused, rows, chosen)
    return [
        compute(lambda x, factor, row, kept: apply("select", kept, x - factor * row, 0), matrices, factors, row, kept),
        kept,
        compute(
            lambda x, pivot, swaps: x * apply("sign", pivot) * (apply("mod", swaps, 2) * -2 + 1), sign, pivot, swaps
        ),
        compute(lambda x, pivot: x + apply("log", apply("abs", pivot)), logarithm, pivot),
    ]


def _transposed(build: Builder, matrices: Tensor) -> Tensor:
    return build.add(Permute((*range(matrices.info.rank - 2), -1, -2)), matrices)
