"""Pauses the garbage collector while a graph is prepared, which makes many objects and no cycles."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_paused = False


@contextmanager
def collector_paused() -> Iterator[None]:
    global _paused
    if not gc.isenabled():  # the caller's choice, or another thread's pause, which that thread will end
        yield
        return
    _paused = True
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        _paused = False


def _resume_in_child() -> None:
    global _paused
    if _paused:
        _paused = False
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
