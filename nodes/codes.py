"""Nodes that work on the codes of quantised data as they are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .errors import GraphError
from .movement import Movement
from .node import Node
from .tensor_info import Array, QuantizationInfo, TensorInfo


@dataclass(frozen=True, eq=False)
class Reinterpret(Movement):
    """The same codes under another quantisation, or as plain integers. It costs nothing."""

    quantization: QuantizationInfo | None

    def infer(self, x: TensorInfo) -> TensorInfo:
        return TensorInfo(x.shape, x.dtype, self.quantization)

    def reference(self, x: Array) -> Array:
        return x


@dataclass(frozen=True, eq=False)
class Lookup(Node):
    """Replaces each 8-bit code with the entry of a 256-entry table that its bits, read as unsigned, select."""

    moves_data: ClassVar[bool] = True

    def infer(self, x: TensorInfo, table: TensorInfo) -> TensorInfo:
        if x.dtype not in (np.uint8, np.int8) or table.shape != (256,):
            raise GraphError(f"expected 8-bit codes and a table of 256 entries, got {x} and {table}")
        return table.with_shape(x.shape)

    def reference(self, x: Array, table: Array) -> Array:
        return np.asarray(table[x.view(np.uint8)])
