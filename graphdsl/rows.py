"""The kind of table in which the model formats keep a function for each operator."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

Key = TypeVar("Key")
Row = TypeVar("Row")
F = TypeVar("F", bound=Callable[..., Any])


class Rows(dict[Key, Row]):
    def enter(self, *keys: Key) -> Callable[[F], F]:
        """A decorator that enters a function under these keys."""

        def entered(function: F) -> F:
            self.update(dict.fromkeys(keys, cast(Row, function)))
            return function

        return entered
