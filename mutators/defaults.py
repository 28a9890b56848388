"""The portable passes, in order."""

from graphdsl.nodes import Graph

from .pipeline import Mutator

DEFAULT_MUTATORS: tuple[Mutator, ...] = (Graph.prune,)
