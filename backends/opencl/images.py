"""What the functions that slide a window over images share: their layout, geometry and epilogue."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from graphdsl.nodes import Fused, Operand, Shape, Window

from ..codes import is_codes
from ..views import CHANNELS_LAST, Order, View
from .kernel import Attachment, FloatFunction, attach
from .source import Argument

IMAGE_ROW_COLUMN_CHANNEL = [[0], [2], [3], [1]]

_FEW_CHANNELS = 4


class ImageFunction(FloatFunction):
    fuses = True

    @property
    def on_codes(self) -> bool:
        return is_codes(self.inputs[0].info)

    def reads(self, index: int, view: View) -> bool:
        """Any strides work, but gathering many channels for every tap costs more than one copy."""
        return index > 0 or view.is_contiguous(1) or view.shape[1] <= _FEW_CHANNELS

    def input_order(self, index: int, view: View) -> Order:
        return CHANNELS_LAST

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return CHANNELS_LAST


def attach_epilogue(
    fused: Fused,
    inputs: Sequence[View],
    output: Argument,
    arrange: Callable[[View], View] = lambda view: view,
    name: str = "epilogue",
) -> Attachment:
    """Adds the bias, which is the core's last input if that is a vector, and then applies the fused epilogue."""
    core, _, others = fused.split(inputs)
    program = fused.epilogue or Operand(0)
    if len(core[-1].shape) == 1:
        program = program.substitute([Operand(0) + Operand(1), *map(Operand, range(2, 2 + len(others)))])
        others = [along_channels(core[-1]), *others]
    return attach(name, program, output, others, arrange)


def along_channels(vector: View) -> View:
    return vector.broadcast((1, 1, *vector.shape)).permute((2, 0, 1))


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
