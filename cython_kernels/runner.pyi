from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

LANE_OVERHEAD: int

class Slot(IntEnum):
    LANES_SLOT = ...
    ARENA_SLOT = ...
    FIRST_INPUT_SLOT = ...

def clock() -> float: ...

class Runner:
    def __init__(
        self,
        launches: list[tuple[int, bytes, int, int, int] | None],
        slot_bytes: list[int],
        lane_bytes: int,
        threads: int,
        cores: int,
    ) -> None: ...
    def run(
        self, buffers: tuple[NDArray[Any], ...], begin: int, end: int, finish_times: NDArray[Any] | None = None
    ) -> int: ...

class Shortcut:
    def __init__(
        self,
        runner: Runner,
        inputs: list[tuple[tuple[int, ...], np.dtype[Any]]],
        outputs: list[Callable[[], NDArray[Any]]],
        idle: list[list[NDArray[Any]]],
        refusals: list[Callable[[], Exception]],
        kept: object,
    ) -> None: ...
    def attempt(self, arrays: tuple[Any, ...]) -> list[NDArray[Any]] | None: ...
