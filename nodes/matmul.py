"""The matrix product of two tensors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .convolution import FullyConnected, define_product
from .derived import derive
from .errors import GraphError
from .graph import Graph
from .node import Node, Tensor
from .quantized import product_result
from .tensor_info import Array, QuantizationInfo, TensorInfo


@dataclass(frozen=True, eq=False)
class MatMul(Node):
    """`a @ b`, as in NumPy, where `b` has at least two axes. Quantised as Convolution, with `b` perhaps by column."""

    quantization: QuantizationInfo | None = None

    def infer(self, a: TensorInfo, b: TensorInfo) -> TensorInfo:
        if a.rank < 1 or b.rank < 2 or a.shape[-1] != b.shape[-2]:
            raise GraphError(f"expected shapes (..., M, K) and (..., K, N), got {a.shape} and {b.shape}")
        if b.quantization and b.quantization.axis not in (None, -1, b.rank - 1):
            raise GraphError(f"b is quantised as a whole or along its last axis, got axis {b.quantization.axis}")
        try:
            batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        except ValueError:
            raise GraphError(f"the leading axes of {a.shape} and {b.shape} do not broadcast together") from None
        return product_result(a, b, None, (*batch, *a.shape[-2:-1], b.shape[-1]), self.quantization)

    def reference(self, a: Array, b: Array) -> Array:
        return np.asarray(a.astype(np.float64) @ b)

    def define_quantized(self, graph: Graph, *inputs: Tensor) -> Tensor:
        return define_product(graph, self, replace(self, quantization=None), inputs, (-1,))

    def expand(self, graph: Graph, a: Tensor, b: Tensor) -> Tensor | None:
        """By one constant matrix, it is a fully connected node."""
        if b.value is None or b.info.rank != 2:
            return None
        scales = b.info.quantization
        weights = derive(np.transpose, b, quantization=replace(scales, axis=0) if scales and scales.axis else scales)
        return graph.add(FullyConnected(self.quantization, name=self.name), a, graph.add(weights))
