"""What the OpenCL functions have in common: each describes a kernel, and the variants that it can be built in."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple, Protocol

import numpy as np

from graphdsl.nodes import Array, Constant, Node, Program, Tensor, TensorInfo, derive

from ..function import Function, require
from ..generator import FunctionGenerator
from ..views import Buffer, Storage, View, row_major
from .limits import Limits
from .source import ON_CODES, Argument, define, memory_of, print_arguments, print_program, read_files

FUNCTIONS = FunctionGenerator()

HALF = np.dtype(np.float16)


class Grid(NamedTuple):
    """One launch of a program's kernel `entry`."""

    entry: str
    groups: int
    group_size: int
    phases: int = 1
    """How often it is launched, each time with its global offset moved on by all its work items."""


class Variant(Protocol):
    """The choices that change a kernel's speed but not what it computes. A tuner file stores its fields."""

    def _asdict(self) -> dict[str, Any]: ...


class Build(NamedTuple):
    """What follows from a variant."""

    definitions: Mapping[str, object]
    grids: Sequence[Grid]
    scratch_bytes: int = 0
    before: Sequence[str] = ()
    after: Sequence[str] = ()
    """Further `.cl` files, on either side of the kernel's own."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """A step of a plan, with everything settled but its variant."""

    file: str
    definitions: Mapping[str, object]
    inputs: Sequence[Argument]
    output: Argument
    variants: Sequence[Variant]
    """The most promising first."""
    build: Callable[[Any], Build]
    programs: str = ""
    on_codes: bool = False
    """Whether it computes on 8-bit data."""

    @property
    def arguments(self) -> list[Argument]:
        return [*self.inputs, self.output]

    @cached_property
    def memories(self) -> list[Buffer | None]:
        """What the kernel's first parameters point to."""
        return list(dict.fromkeys(memory_of(argument.view) for argument in self.arguments))

    @cached_property
    def _task(self) -> str:
        return define(self.definitions) + print_arguments(self.arguments, self.memories) + self.programs

    @cached_property
    def key(self) -> str:
        """Equal for steps that do the same work, wherever their operands are."""
        return f"{self.file}-{hashlib.sha256(self._task.encode()).hexdigest()[:16]}"

    def source(self, variant: Variant) -> str:
        build = self.build(variant)
        chosen = {name.upper(): value for name, value in variant._asdict().items()}
        launch = {"GROUP_SIZE": build.grids[0].group_size, "SCRATCH": build.scratch_bytes > 0}
        head = define({**chosen, **build.definitions, **launch})
        if self.on_codes:
            head += ON_CODES + read_files("lanes", "operations", "codes", "dot")
        else:
            head += read_files("lanes", "operations")
        return head + self._task + read_files("ptx", *build.before, self.file, *build.after)


class KernelFunction(Function):
    """A function that runs on the device."""

    device: Limits

    kernel: Callable[..., Kernel]
    """A method of the inputs' views and then each output's. Further outputs go among the kernel's `inputs`."""


class FloatFunction(KernelFunction):
    """A function that computes in float32, on float32 or float16 data unless it overrides `check_types`."""

    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        self.check_types()

    def check_types(self) -> None:
        for info in (tensor.info for tensor in (*self.inputs, *self.outputs)):
            require(info.dtype in (np.float32, HALF), f"its OpenCL kernel takes float32 and float16, got {info}")


class Attachment(NamedTuple):
    """A program in source form, and the further arguments that it reads."""

    source: str
    arguments: Sequence[Argument]


def attach(
    name: str,
    program: Program | None,
    main: Argument,
    others: Sequence[View],
    arrange: Callable[[View], View] = lambda view: view,
    meanings: Sequence[TensorInfo] = (),
) -> Attachment:
    """The program of `main` and `others`, which `arrange` gives the axes of `main` if broadcasting cannot."""
    arguments = [
        Argument(f"{name}{index}", arrange(view).broadcast(main.view.shape), main.coordinates, meaning)
        for index, (view, meaning) in enumerate(zip_longest(others, meanings), 1)
    ]
    return Attachment(print_program(name, program, main, arguments), arguments)


def table(name: str, transform: Callable[..., Array], *sources: object) -> Argument:
    """A derived constant as an argument with a coordinate for each axis."""
    constant: Constant = derive(transform, *sources)
    value = constant.value
    buffer = Buffer(Storage.CONSTANT, value.nbytes, constant=constant)
    view = View.dense(buffer, value.dtype, value.shape, row_major(value.ndim))
    return Argument(name, view, [[axis] for axis in range(value.ndim)])


def bad_data_flag() -> Argument:
    """A kernel that has this among its inputs refuses its data with `*bad_data_at() = 1`."""
    return Argument("bad_data", View.dense(Buffer(Storage.FLAG, 4), np.dtype(np.uint32), (), ()), [])


def widest_lanes(size: int, storage: View) -> int:
    """The most lanes, up to 16 bytes of `storage`, that divide `size`."""
    return min(size & -size, 8 if storage.dtype == HALF else 4)
