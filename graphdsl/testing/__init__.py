"""Tools for testing graphs, mutators, operators and backends. The pytest fixture is in `graphdsl.testing.plugin`."""

from .answers import assert_close, assert_matches_reference
from .fuzzing import check_random_graph
from .inputs import random_inputs
from .random_graphs import RandomGraph, random_graph
from .rewrites import assert_does_not_fire, assert_fires, operators

__all__ = [
    "RandomGraph", "assert_close", "assert_does_not_fire", "assert_fires", "assert_matches_reference",
    "check_random_graph", "operators", "random_graph", "random_inputs",
]  # fmt: skip
