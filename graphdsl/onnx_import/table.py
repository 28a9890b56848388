"""The table of operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from graphdsl.importing.builder import Builder, known, listed, require
from graphdsl.nodes import Tensor
from graphdsl.rows import Rows

__all__ = ["CONVERTERS", "Builder", "Converter", "converts", "known", "listed", "require"]

Converter: TypeAlias = Callable[..., Tensor | Sequence[Tensor]]
"""Takes a `Builder`, the operator's inputs (None where one is omitted) and its attributes as keywords."""

CONVERTERS: Rows[str, Converter] = Rows()
converts = CONVERTERS.enter
