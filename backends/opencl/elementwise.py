"""Copies, lookups and float32 programs: a work item for each vector of the output."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphdsl.nodes import (
    FLOAT32,
    Copy,
    Elementwise,
    Lookup,
    Node,
    Operand,
    Program,
    Tensor,
    TensorInfo,
)
from graphdsl.nodes.operations import DISCONTINUOUS
from graphdsl.nodes.sizes import ceil_div

from ..function import require
from ..views import Order, View, coalesce
from . import typed  # noqa: F401 (of the functions that accept a node, the one registered last is used)
from .kernel import (
    FUNCTIONS,
    Build,
    FloatFunction,
    Grid,
    Kernel,
    KernelFunction,
    attach,
    widest_lanes,
)
from .limits import Limits
from .quantized import require_computable
from .source import Argument
from .transposition import transposing_kernel


class Strip(NamedTuple):
    lanes: int
    group_size: int


def _strips(limits: Limits, lanes: int) -> list[Strip]:
    return [Strip(lanes, size) for size in limits.group_sizes(256, 128, 64)]


def strip_build(entry: str, elements: int, strip: Strip) -> Build:
    return Build({}, [Grid(entry, ceil_div(elements, strip.lanes * strip.group_size), strip.group_size)])


def _lanes_along(axes: Sequence[int], views: Sequence[View]) -> int:
    """A vector may not straddle the end of any view's innermost loop."""
    sizes, _ = coalesce(views, axes)
    return widest_lanes(sizes[-1], views[-1]) if sizes else 1


def _kernel(entry: str, sizes: Mapping[str, int], inputs: Sequence[Argument], y: Argument, **rest: Any) -> Kernel:
    definitions = {entry.upper(): True, "ELEMENTS": y.view.size, **sizes}
    return Kernel("elementwise", definitions, inputs, y, build=partial(strip_build, entry, y.view.size), **rest)


def program_kernel(
    limits: Limits, program: Program, inputs: Sequence[View], output: View, meanings: Sequence[TensorInfo]
) -> Kernel:
    """`meanings` describes the inputs and then the output."""
    first, *others = views = [view.broadcast(output.shape) for view in inputs]
    x, y = Argument("x", first, [output.order], meanings[0]), Argument("y", output, [output.order], meanings[-1])
    source, operands = attach("program", program, y, others, meanings=meanings[1:-1])
    on_codes = any(info.dtype.itemsize == 1 for info in meanings)
    variants = _strips(limits, _lanes_along(output.order, [*views, output]))
    return _kernel("elementwise", {}, [x, *operands], y, variants=variants, programs=source, on_codes=on_codes)


def copy_kernel(limits: Limits, source: View, destination: View) -> Kernel:
    """Floats move in vectors, and change their storage type on the way if they have to."""
    if transposition := transposing_kernel(limits, source, destination):
        return transposition
    if destination.dtype != source.dtype or source.dtype == np.float32:
        return program_kernel(limits, Operand(0), [source], destination, [TensorInfo(source.shape)] * 2)
    x, y = _bits("x", source, destination.order), _bits("y", destination, destination.order)
    return _kernel("copy", {}, [x], y, variants=_strips(limits, 1))


def _bits(name: str, view: View, order: Order) -> Argument:
    return Argument(name, replace(view, dtype=np.dtype(f"u{view.dtype.itemsize}")), [order])


@FUNCTIONS.register(Copy)
class CopyFunction(KernelFunction):
    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        return copy_kernel(self.device, inputs[0], output)


@FUNCTIONS.register(Lookup)
class LookupFunction(KernelFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        require(not (device.half and inputs[1].dtype == FLOAT32), "its entries would have to be narrowed")

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        x, entries = _bits("x", inputs[0], output.order), _bits("table", inputs[1], (0,))
        return _kernel("lookup", {}, [x, entries], _bits("y", output, output.order), variants=_strips(self.device, 1))


@FUNCTIONS.register(Elementwise)
class ElementwiseFunction(FloatFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        self.overwrites = range(len(inputs))

    def check_types(self) -> None:
        program, result = self.node.program, self.outputs[0].info
        require(result.quantization or not program.operations & DISCONTINUOUS, "its steps have to round exactly")
        require_computable(program, self.inputs, result, self.device)

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        meanings = [tensor.info for tensor in (*self.inputs, *self.outputs)]
        return program_kernel(self.device, self.node.program, inputs, output, meanings)
