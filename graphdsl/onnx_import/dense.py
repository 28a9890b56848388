"""Matrix products."""

from __future__ import annotations

from graphdsl.nodes import FullyConnected, MatMul, Operand, Permute, Tensor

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
    if alpha == beta == 1 and (c is None or c.shape == weights.shape[:1]):
        return build.add(FullyConnected(), x, weights, c)
    product = build.add(FullyConnected(), x, weights)
    if c is None or beta == 0:
        return build.compute(Operand(0) * alpha, product)
    return build.compute(Operand(0) * alpha + Operand(1) * beta, product, c)


@converts("MatMul")
def matmul(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    if b.info.rank == 1:
        return build.reshape(matmul(build, a, build.reshape(b, *b.shape, 1)), *a.shape[:-1])
    if b.value is None or b.info.rank != 2 or b.info.quantization:
        return build.add(MatMul(), a, b)
    return build.add(FullyConnected(), a, _transposed(build, b))


def _transposed(build: Builder, matrices: Tensor) -> Tensor:
    return build.add(Permute((*range(matrices.info.rank - 2), -1, -2)), matrices)
