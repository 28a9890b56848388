"""An example graphdsl plugin: one mutator and one operator."""

from .cumulative_sum import CumulativeSum
from .pooling import pool_before_relu

__all__ = ["CumulativeSum", "pool_before_relu"]
