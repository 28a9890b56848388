"""Passes that rewrite a graph without changing its answers."""

from .defaults import DEFAULT_MUTATORS
from .pipeline import Mutator, mutate

__all__ = ["DEFAULT_MUTATORS", "Mutator", "mutate"]
