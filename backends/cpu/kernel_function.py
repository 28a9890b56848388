"""The base of the functions that run as Cython kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from graphdsl.cython_kernels import arguments
from graphdsl.cython_kernels.runner import Slot
from graphdsl.nodes import FLOAT32, Array, Constant, Node, Tensor, TensorInfo, UnsupportedError, derive

from ..codes import encoding
from ..function import Function, require
from ..generator import FunctionGenerator
from ..views import Storage, View
from .device import Device
from .memory import Slabs, address

Fields: TypeAlias = dict[str, Any]
"""A struct of cython_kernels/arguments.pxd."""

functions = FunctionGenerator()


@dataclass(frozen=True)
class Launch:
    """A kernel over a range of `units`. `cycles` estimates the work of one core, in one phase."""

    kernel: str
    fields: Fields
    units: int
    cycles: float
    scratch_bytes: int = 0
    grain: int = 1
    """The fewest units that are worth a further task."""
    struct: str = ""
    """The kernel's argument struct, if it is not named after the kernel."""
    family: str = ""
    """The file in cython_kernels/families that holds the kernel, if the core does not."""
    phases: int = 1
    """How often it runs, each time after the last has finished, and with its range moved on by `units`."""


class Linker:
    """Turns views and arrays into the addresses that kernels take, and keeps what they point to alive."""

    def __init__(self, input_count: int) -> None:
        self._first_output_slot = Slot.FIRST_INPUT_SLOT + input_count
        self._tables = Slabs()
        self._kept: list[object] = []

    def slot_and_offset(self, view: View) -> tuple[int, int]:
        """Where the view's buffer starts. Slot 0 is the address zero."""
        buffer = view.buffer
        if buffer.constant:
            return 0, self.constant(derive(dense_array, buffer.constant))
        if buffer.storage is Storage.ARENA:
            return Slot.ARENA_SLOT, buffer.position
        first = Slot.FIRST_INPUT_SLOT if buffer.storage is Storage.INPUT else self._first_output_slot
        return first + buffer.position, 0

    def operand(self, view: View, strides: Sequence[int], info: TensorInfo | None = None) -> Fields:
        """`strides` are the outer loops', outermost first, then the rows' and the columns'. Codes need `info`."""
        slot, start = self.slot_and_offset(view)
        *planes, row, column = strides
        offset = start + view.offset * view.dtype.itemsize
        place = {"slot": slot, "offset": offset, "planes": per_loop(planes), "row": row, "column": column}
        return place | {"encoding": encoding(info) if info else _plain(view.dtype)}

    def constant(self, constant: Constant) -> int:
        self._kept.append(constant)
        return address(constant.value)

    def table(self, values: ArrayLike, dtype: type = np.float32) -> int:
        array: Array = np.asarray(values, dtype)
        if not array.size:
            return 0
        table = self._tables.take(*array.shape, dtype=dtype)
        table[...] = array
        self._kept.append(table)
        return address(table)

    def structs(self, packed: Sequence[bytes]) -> int:
        return self.table(np.frombuffer(b"".join(packed), np.uint8), np.uint8)


@cache
def _plain(dtype: np.dtype[Any]) -> Fields:
    return encoding(TensorInfo((), dtype))


def dense_array(array: Array) -> Array:
    """The array itself, unless it has to be copied to be aligned and row-major."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else np.array(array, order="C")


def per_loop(values: Sequence[int]) -> list[int]:
    """A value for each outer loop, in the kernels' order: innermost first, with zeros for the unused ones."""
    return [*reversed(values), *[0] * (arguments.LOOPS - len(values))]


class KernelFunction(Function):
    """A function on float32 tensors, unless it sets `checks_types` and sees to them itself."""

    device: Device
    checks_types = False

    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Device) -> None:
        super().__init__(node, inputs, outputs, device)
        if not self.checks_types:
            self.require_float32()
        self.check()

    def check(self) -> None:
        """Decline the node, through `require`, or note what the other methods need."""

    def require_float32(self) -> None:
        for tensor in (*self.inputs, *self.outputs):
            if tensor.dtype != FLOAT32:
                raise UnsupportedError(f"no kernel computes this in {tensor.dtype}")

    def require_no_prologue(self) -> None:
        require(not self.fused.prologue, "it takes no prologue")

    prepare: Callable[..., Launch]
    """A method of a `Linker`, the inputs' views and then each output's."""
