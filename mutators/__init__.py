"""Passes that rewrite a graph without changing its answers, and the helper to write more."""

from .defaults import DEFAULT_MUTATORS
from .pipeline import Mutator, MutatorError, mutate
from .prologues import fuse_prologues
from .registry import resolve_mutators
from .report import Event, Report, record
from .rewrite import Declined, Match, Rule, joined_name, require, require_constants, require_float32, rule

__all__ = [
    "DEFAULT_MUTATORS", "Declined", "Event", "Match", "Mutator", "MutatorError", "Report", "Rule",
    "fuse_prologues", "joined_name", "mutate", "record", "require", "require_constants", "require_float32",
    "resolve_mutators", "rule",
]  # fmt: skip
