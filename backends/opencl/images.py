"""What the functions that slide a window over images share: their layout, geometry and epilogue."""

from __future__ import annotations

from collections.abc import Sequence

from graphdsl.nodes import Operand, Program, Shape, Window

from ..views import CHANNELS_LAST, Order, View
from .kernel import FloatFunction

IMAGE_ROW_COLUMN_CHANNEL = [[0], [2], [3], [1]]

_FEW_CHANNELS = 4


class ImageFunction(FloatFunction):
    fuses = True
    bias_index = 2

    def reads(self, index: int, view: View) -> bool:
        """Any strides work, but gathering many channels for every tap costs more than one copy."""
        return index > 0 or view.is_contiguous(1) or view.shape[1] <= _FEW_CHANNELS

    def input_order(self, index: int, view: View) -> Order:
        return CHANNELS_LAST

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return CHANNELS_LAST

    def epilogue(self, inputs: Sequence[View]) -> tuple[Program, list[View]]:
        """The fused epilogue, with a convolution's bias added first, and the other operands of that program."""
        core, _, after = self.fused.split(inputs)
        program = self.fused.epilogue or Operand(0)
        if len(core) <= self.bias_index:
            return program, list(after)
        biased = program.substitute([Operand(0) + Operand(1), *map(Operand, range(2, 2 + len(after)))])
        return biased, [core[-1].broadcast((1, 1, *core[-1].shape)).permute((2, 0, 1)), *after]


def by_group(shape: Shape, groups: int, view: View) -> View:
    """`view`, broadcast to images of `shape`, as (image, group, channel, row, column)."""
    split = view.broadcast(shape).reshape((shape[0], groups, shape[1] // groups, *shape[2:]))
    assert split, "an axis can be split in any view"
    return split


def window_definitions(window: Window) -> dict[str, object]:
    pairs = {
        "INPUT": window.size,
        "OUTPUT": window.output,
        "KERNEL": window.kernel,
        "STRIDE": window.stride,
        "DILATION": window.dilation,
        "PAD": window.pads[:2],
    }
    return {f"{name}_{axis}": value for name, pair in pairs.items() for axis, value in zip("YX", pair, strict=True)}
