"""The GEMM tiles whose factors are narrower than float32, and packed into 32-bit words."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from graphdsl.nodes import Array
from graphdsl.nodes.sizes import round_up


@dataclass(frozen=True)
class NarrowTile:
    """Its input is "uint8", "int8", "int16", "bfloat16" or "float16". Beside bytes, weights are int8."""

    factor_type: str
    multiply: int
    convert: int

    @staticmethod
    def of(module_name: str) -> NarrowTile:
        module = import_module(f"graphdsl.cython_kernels.{module_name}")
        return NarrowTile(module.factor_type, **module.narrow)

    @property
    def per_word(self) -> int:
        return 4 if self.factor_type.endswith("int8") else 2

    def words(self, weights: Array) -> Array:
        """(filters, channels, kh, kw) weights with their channels packed, as the bits of float32 values."""
        if self.factor_type == "bfloat16":
            bits = np.where(np.isnan(weights), np.float32(np.nan), weights).view(np.uint32)
            weights = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        dtype = {"uint8": "int8", "bfloat16": "uint16"}.get(self.factor_type, self.factor_type)
        filters, channels, *kernel = weights.shape
        packed = np.zeros((filters, *kernel, round_up(channels, self.per_word)), dtype)
        packed[..., :channels] = weights.transpose(0, 2, 3, 1)
        return packed.view(np.float32).transpose(0, 3, 1, 2)
