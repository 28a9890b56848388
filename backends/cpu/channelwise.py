"""Depthwise convolution and pooling."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from graphdsl.cython_kernels.arguments import Fold
from graphdsl.nodes import Array, Convolution, Pool, derive
from graphdsl.nodes.sizes import ceil_div

from ..codes import encoding, folded_bias, is_codes, steps
from ..function import require
from ..views import View
from .device import Device
from .kernel_function import Fields, Launch, Linker, functions
from .window_function import POINTER_BYTES, WindowFunction


class ChannelwiseFunction(WindowFunction):
    by_rows = True
    checks_types = True

    def check(self) -> None:
        self.require_no_prologue()
        self.on_codes = is_codes(self.inputs[0].info) and is_codes(self.outputs[0].info)
        if not self.on_codes:
            self.require_float32()
        super().check()

    def launch(self, fold: Fold, window: Fields, epilogue: Fields, **tables: int) -> Launch:
        taps, (rows, columns) = math.prod(self.window.kernel), self.device.patch
        fields = {
            "window": window,
            "fold": fold,
            "epilogue": epilogue,
            "weights": 0,
            "row_scales": 0,
            "column_scales": 0,
        }
        cycles = self.pixels * ceil_div(self.y[1], self.device.lanes) * taps * 0.7 + self.epilogue_cycles
        units, scratch = self.y[0] * self.y[2], taps * rows * columns * POINTER_BYTES
        return Launch("channelwise", fields | tables, units, cycles, scratch, grain=6 * rows)


@functions.register(Pool)
class PoolFunction(ChannelwiseFunction):
    def check(self) -> None:
        x, y = self.inputs[0].info, self.outputs[0].info
        require(self.node.kind != "l2" and not self.node.is_global(x.shape), "it has simpler parts")
        super().check()
        picks_codes = self.node.kind == "max" and x.quantization == y.quantization
        require(picks_codes or not self.on_codes, "it has simpler parts")

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        (x, *_), shift = inputs, encoding(self.inputs[0].info)["low"]
        epilogue = self.epilogue_fields(linker, inputs, output, shift)
        if self.node.kind == "max":
            lowest = np.iinfo(x.dtype).min if self.on_codes else -math.inf
            return self.launch(Fold.LARGEST, self.window_fields(linker, x, lowest), epilogue)
        with np.errstate(divide="ignore"):
            rows, columns = (linker.table(1 / self.window.counts(a, self.node.count_include_pad)) for a in range(2))
        return self.launch(Fold.SUM, self.window_fields(linker, x), epilogue, row_scales=rows, column_scales=columns)


@functions.register(Convolution)
class DepthwiseFunction(ChannelwiseFunction):
    def check(self) -> None:
        require(1 < self.node.groups == self.inputs[0].shape[1] == self.outputs[0].shape[1], "it is not depthwise")
        super().check()
        require(not self.on_codes or math.prod(self.window.kernel) < 256, "float32 cannot hold its sums")

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        weights, *bias = self.parameters
        shifts: ArrayLike = 0
        if self.on_codes:
            # The sums start from the bias's low byte, which keeps them exact. Adding the rest rounds once.
            whole = derive(folded_bias, weights, weights.info, -encoding(self.inputs[0].info)["low"], *bias)
            packed = derive(_pack, self.device, derive(steps, weights, weights.info), derive(np.mod, whole, 256))
            shifts = whole.value // 256 * 256
        else:
            packed = derive(_pack, self.device, weights, *bias)
        window, epilogue = self.window_fields(linker, inputs[0]), self.epilogue_fields(linker, inputs, output, shifts)
        return self.launch(Fold.WEIGHTED_SUM, window, epilogue, weights=linker.constant(packed))


def _pack(device: Device, weights: Array, bias: Array | None = None) -> Array:
    """For each vector of channels, the bias and then each tap. The last vector overlaps the one before it."""
    channels, lanes = len(weights), device.lanes
    rows = np.column_stack([np.zeros(channels, np.float32) if bias is None else bias, weights.reshape(channels, -1)])
    starts = np.minimum(np.arange(0, channels, lanes), max(0, channels - lanes))
    packed = device.weights.take(len(starts), rows.shape[1], lanes)
    packed[...] = rows.take(starts[:, None] + np.arange(lanes), axis=0, mode="clip").transpose(0, 2, 1)
    return packed
