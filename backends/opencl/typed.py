"""Elementwise programs on every type."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphdsl.nodes import FLOAT32, Elementwise, Node, Tensor
from graphdsl.nodes.arithmetic import FLOAT64
from graphdsl.nodes.operations import DISCONTINUOUS
from graphdsl.nodes.sizes import ceil_div

from ..computation import Computation
from ..function import require
from ..views import View, coalesce
from .items import bits_type, c_type
from .kernel import FUNCTIONS, HALF, Build, Grid, Kernel, KernelFunction
from .limits import Limits
from .on_cpu import OnCpu
from .source import Argument, print_function


def _c_type(dtype: np.dtype[Any]) -> str:
    """Halves are held as their bits."""
    return bits_type(dtype) if dtype == HALF else c_type(dtype)


class Pack(NamedTuple):
    pack: int
    group_size: int


@FUNCTIONS.register(Elementwise)
class BeyondTheDevice(OnCpu):
    """For a device that has no doubles, or that would round a step otherwise than the reference."""

    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        require(not any(x.info.quantization for x in (*inputs, *outputs)), "no kernel computes this on such codes")
        super().__init__(node, inputs, outputs, device)


@FUNCTIONS.register(Elementwise)
class TypedFunction(KernelFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        result = outputs[0].info
        program, working, _ = self.computation = Computation.of(self.node, [x.info for x in inputs], result)
        types = {working, result.dtype, *(x.dtype for x in inputs)}
        require(device.doubles or FLOAT64 not in types, "the device has no float64")
        rounds = working == FLOAT32 and not program.operations <= DISCONTINUOUS
        self.exact = rounds and bool(result.dtype.kind != "f" or program.operations & DISCONTINUOUS)
        if self.exact and result.dtype.kind != "f":
            require(device.denormals, "the device flushes denormals, which could change a whole number")
            require(device.exact_division or "div" not in program.operations, "the device cannot round a division")
        self.overwrites = range(len(inputs))

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        program, working, saturates = self.computation
        views = [view.broadcast(output.shape) for view in inputs]
        operands = [Argument(f"x{index}", view, [output.order]) for index, view in enumerate(views)]
        pack, steps = _packing(output, views)
        listed = " ".join(
            f"DO({x.name}, {_c_type(x.view.dtype)}, {'widen_half' if x.view.dtype == HALF else ''}, {step})"
            for x, step in zip(operands, steps, strict=True)
        )
        arithmetic = {
            "LANES": 1,
            "WORKING": _c_type(working),
            "INTEGERS": working.kind != "f",
            "WORKS_IN_DOUBLES": working == FLOAT64,
            "SATURATES": saturates,
        }
        definitions = {
            **arithmetic,
            "ELEMENTS": output.size,
            "RESULT": _c_type(output.dtype),
            "STORES_BOOL": output.dtype == bool,
            "STORES_HALF": output.dtype == HALF,
            "STORES_INTEGER": output.dtype.kind in "iu",
            "FOR_OPERANDS(DO)": listed,
            "VALUE": f"apply_program({', '.join(x.name for x in operands)})",
        }
        variants = [Pack(pack, size) for size in self.device.group_sizes(256, 128, 64)]
        source = print_function("program", program, len(operands), working)
        y, build = Argument("y", output, [output.order]), partial(_build, arithmetic, output.size)
        return Kernel("typed", definitions, operands, y, variants, build, source, on_codes=self.exact)


def _build(arithmetic: dict[str, object], elements: int, variant: Pack) -> Build:
    return Build(arithmetic, [Grid("typed", ceil_div(elements, variant.pack * variant.group_size), variant.group_size)])


def _packing(output: View, operands: Sequence[View]) -> tuple[int, list[int]]:
    """How many elements can move in one aligned access of each view, and each operand's step within those."""
    views = [output, *operands]
    sizes, strides = coalesce(views, output.order)
    if not sizes or strides[0][-1] != 1 or any(own[-1] not in (0, 1) for own in strides):
        return 1, [1] * len(operands)
    starts = [each for view, own in zip(views, strides, strict=True) if own[-1] for each in (view.offset, *own[:-1])]
    widest = 16 // max(view.dtype.itemsize for view in views)
    pack = np.gcd.reduce([widest, *starts, *(sizes[-1:] if len(sizes) > 1 else ())])
    return int(pack), [own[-1] for own in strides[1:]]
