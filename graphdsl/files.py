"""Paths, and saving what a user asked for. The backends need these too, and so hold them."""

from graphdsl.backends.files import as_path, save

__all__ = ["as_path", "save"]
