"""Depthwise convolution and pooling."""

import math
from collections.abc import Sequence

import numpy as np

from graphdsl.cython_kernels.arguments import Fold
from graphdsl.nodes import Array, Convolution, Pool, derive

from ..function import require
from ..views import View
from .device import Device
from .kernel_function import Fields, Launch, Linker, functions
from .window_function import POINTER_BYTES, WindowFunction


class ChannelwiseFunction(WindowFunction):
    by_rows = True

    def check(self) -> None:
        self.require_no_prologue()
        super().check()

    def launch(self, linker: Linker, inputs: Sequence[View], output: View, fold: Fold, **tables: int) -> Launch:
        taps, (rows, columns) = math.prod(self.window.kernel), self.device.patch
        fields: Fields = {
            "window": self.window_fields(linker, inputs[0], -math.inf if fold == Fold.LARGEST else 0),
            "fold": fold,
            "epilogue": self.epilogue_fields(linker, inputs, output),
        }
        fields |= dict.fromkeys(("weights", "row_scales", "column_scales"), 0) | tables
        cycles = self.pixels * -(-self.y[1] // self.device.lanes) * taps * 0.7 + self.epilogue_cycles
        return Launch(
            "channelwise", fields, self.y[0] * -(-self.y[2] // rows), cycles, taps * rows * columns * POINTER_BYTES
        )


@functions.register(Pool)
class PoolFunction(ChannelwiseFunction):
    def check(self) -> None:
        require(self.node.kind != "l2" and not self.node.is_global(self.inputs[0].shape), "it has simpler parts")
        super().check()

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        if self.node.kind == "max":
            return self.launch(linker, inputs, output, Fold.LARGEST)
        with np.errstate(divide="ignore"):
            rows, columns = (linker.table(1 / self.window.counts(a, self.node.count_include_pad)) for a in range(2))
        return self.launch(linker, inputs, output, Fold.SUM, row_scales=rows, column_scales=columns)


@functions.register(Convolution)
class DepthwiseFunction(ChannelwiseFunction):
    def check(self) -> None:
        require(1 < self.node.groups == self.inputs[0].shape[1] == self.outputs[0].shape[1], "it is not depthwise")
        super().check()

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        weights = linker.constant(derive(_pack, self.device, *self.parameters))
        return self.launch(linker, inputs, output, Fold.WEIGHTED_SUM, weights=weights)


def _pack(device: Device, weights: Array, bias: Array | None = None) -> Array:
    """For each vector of channels, the bias and then each tap. The last vector overlaps the one before it."""
    channels, lanes = len(weights), device.lanes
    rows = np.column_stack([np.zeros(channels, np.float32) if bias is None else bias, weights.reshape(channels, -1)])
    starts = np.minimum(np.arange(0, channels, lanes), max(0, channels - lanes))
    packed = device.weights.take(len(starts), rows.shape[1], lanes)
    packed[...] = rows.take(starts[:, None] + np.arange(lanes), axis=0, mode="clip").transpose(0, 2, 1)
    return packed
