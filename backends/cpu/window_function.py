"""What convolution and pooling share: channels-last images, a window, and an epilogue."""

import math
from collections.abc import Sequence

import numpy as np

from graphdsl.nodes import Operand, Program, Shape, Window

from ..function import require
from ..views import CHANNELS_LAST, Order, View, row_major
from .kernel_function import Fields, KernelFunction, Linker
from .programs import InRegisters, compile_program, cycles_per_vector, require_short
from .spaces import space

POINTER_BYTES = np.dtype(np.intp).itemsize


def is_pixel_matrix(view: View) -> bool:
    """Whether images are a row of channels for each pixel, with one stride throughout the batch."""
    return view.is_contiguous(1) and view.merged_stride((0, 2, 3)) is not None


class WindowFunction(KernelFunction):
    fuses = True
    adds_in_registers = False
    by_rows = False
    """Whether it gives the same bits, as fast, when it is run on one band of rows at a time."""

    def check(self) -> None:
        self.x, self.y = self.inputs[0].shape, self.outputs[0].shape
        core, before, after = self.fused.split(range(len(self.inputs)))
        self.parameters = [self.inputs[index] for index in core[1:]]
        self.window: Window = self.node.window(self.x, *(tensor.shape for tensor in self.parameters[:1]))
        require(all(tensor.value is not None for tensor in self.parameters), "the weights are not constant")
        require_short(self.fused.prologue)
        require_short(self.fused.epilogue)
        # The shape that each operand of a program is broadcast to.
        self.extents = dict.fromkeys(before, self.x) | dict.fromkeys(after, self.y)
        for index, extent in self.extents.items():
            area = (1, 1, *self.inputs[index].shape)[-2:]
            require(area in ((1, 1), extent[2:]), "an operand varies along only one side of the image")
        whole = [n for n, index in enumerate(after, 1) if self.inputs[index].shape == self.y and self.adds_in_registers]
        self.in_registers = InRegisters.of(self.fused.epilogue or Operand(0), whole)
        if self.in_registers.residual:
            self.overwrites = (after[self.in_registers.residual - 1],)

    def reads(self, index: int, view: View) -> bool:
        if index == 0:
            return self.reads_images(view)
        if view.shape == self.extents.get(index):
            return is_pixel_matrix(view)
        return index not in self.extents or view.broadcast(self.extents[index]).merged_stride((2, 3)) is not None

    def reads_images(self, view: View) -> bool:
        return view.is_contiguous(1)

    def input_order(self, index: int, view: View) -> Order:
        return CHANNELS_LAST if len(view.shape) == 4 else row_major(len(view.shape))

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return CHANNELS_LAST

    def writes(self, view: View) -> bool:
        return is_pixel_matrix(view)

    @property
    def pixels(self) -> int:
        return self.y[0] * self.y[2] * self.y[3]

    @property
    def epilogue_cycles(self) -> float:
        return self.pixels * -(-self.y[1] // self.device.lanes) * (2 + cycles_per_vector(self.fused.epilogue))

    def window_fields(self, linker: Linker, x: View, fill: float = 0) -> Fields:
        window = self.window
        image, channel, line, pixel = x.strides
        return vars(window) | {
            "source": linker.operand(x, (image, pixel, channel)),
            "line": line,
            "padding": linker.table(np.full(x.shape[1], fill)),
            "images": x.shape[0],
            "channels": x.shape[1],
            "pads": window.pads[:2],
        }

    def epilogue_fields(self, linker: Linker, inputs: Sequence[View], output: View) -> Fields:
        first, operands = self.in_registers, self.fused.split(inputs)[2]
        low, high = first.bounds or (-math.inf, math.inf)
        return {
            "output": matrix(linker, output),
            "adds": bool(first.residual),
            "residual": matrix(linker, operands[first.residual - 1] if first.residual else output),
            "clamps": bool(first.bounds),
            "low": low,
            "high": high,
            "rest": self.program_fields(linker, self.fused.epilogue or Operand(0), operands, self.y, first.term),
        }

    def program_fields(
        self, linker: Linker, program: Program, operands: Sequence[View], images: Shape, main: Program
    ) -> Fields:
        views = [view.broadcast(images) for view in operands]
        fields = [linker.operand(v, (v.strides[0], v.merged_stride((2, 3)) or 0, v.strides[1])) for v in views]
        planes = space(images[0], images[2] * images[3], images[1])
        return compile_program(linker, self.device.lanes, program, planes, fields, main)


def matrix(linker: Linker, view: View) -> Fields:
    return linker.operand(view, (view.merged_stride((0, 2, 3)) or 0, 1))
