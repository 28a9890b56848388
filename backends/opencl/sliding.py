"""Depthwise convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from graphdsl.nodes import FLOAT32, Array, Convolution, Node, Pool, Tensor, Window, derive
from graphdsl.nodes.sizes import ceil_div

from ..codes import steps
from ..function import require
from ..views import View
from .convolution import weight_storage
from .images import IMAGE_ROW_COLUMN_CHANNEL, ImageFunction, attach_epilogue, window_definitions
from .kernel import FUNCTIONS, Attachment, Build, Grid, Kernel, table, widest_lanes
from .limits import Limits
from .quantized import attach_requantization, require_integer_sums, unscaled
from .source import Argument

_LARGEST_UNROLLED = 49


class Patch(NamedTuple):
    """The output pixels and channels that one work item makes."""

    lanes: int
    rows: int
    columns: int
    group_size: int


class SlidingFunction(ImageFunction):
    window: Window

    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        require(not self.fused.prologue, "depthwise convolutions and pools take no prologue")

    def slide(self, kind: str, tables: Sequence[Argument], inputs: Sequence[View], output: View) -> Kernel:
        x = Argument("x", inputs[0], IMAGE_ROW_COLUMN_CHANNEL, unscaled(self.inputs[0].info))
        y, (epilogue, operands) = self.ending(inputs, Argument("y", output, IMAGE_ROW_COLUMN_CHANNEL))
        definitions = {
            kind: True,
            "IMAGES": output.shape[0],
            "CHANNELS": output.shape[1],
            "LARGEST_UNROLLED": _LARGEST_UNROLLED,
            **window_definitions(self.window),
        }
        patches = sorted(self._patches(widest_lanes(output.shape[1], output)), key=self._cost)
        return Kernel("sliding", definitions, [x, *tables, *operands], y, patches, self._build, epilogue, self.on_codes)

    def ending(self, inputs: Sequence[View], y: Argument) -> tuple[Argument, Attachment]:
        """The output and the epilogue. Codes are worked on as their distances from the zero point."""
        return replace(y, meaning=unscaled(self.outputs[0].info)), attach_epilogue(self.fused, inputs, y)

    def _patches(self, lanes: int) -> list[Patch]:
        window = self.window
        overlaps = window.dilation == (1, 1) and math.prod(window.kernel) <= _LARGEST_UNROLLED
        sides = [
            [side for side in (1, 2, 4) if side == 1 or (overlaps and side <= size and stride < kernel)]
            for size, stride, kernel in zip(window.output, window.stride, window.kernel, strict=True)
        ]
        choices = product({lanes, min(lanes, 4)}, *sides, self.device.group_sizes(128, 256, 64))
        return [patch for patch in map(Patch._make, choices) if patch.lanes * patch.rows * patch.columns <= 64]

    def _items(self, patch: Patch) -> int:
        images, channels, height, width = self.outputs[0].shape
        return images * channels // patch.lanes * ceil_div(height, patch.rows) * ceil_div(width, patch.columns)

    def _cost(self, patch: Patch) -> float:
        """One work item's instructions, times the turns that a unit needs for its share of the items."""
        window, taps, pixels = self.window, math.prod(self.window.kernel), patch.rows * patch.columns
        spans = zip((patch.rows, patch.columns), window.stride, window.kernel, strict=True)
        loads = math.prod((side - 1) * stride + kernel for side, stride, kernel in spans) + taps
        work = 60 + loads * (8 + 2 * patch.lanes) + pixels * patch.lanes * (taps + 4)
        crowding = 1 + (loads * patch.lanes / 400) ** 2  # registers leave room for fewer items
        return work * (crowding * self._items(patch) / self.device.units + 512)

    def _build(self, patch: Patch) -> Build:
        return Build({}, [Grid("slide", ceil_div(self._items(patch), patch.group_size), patch.group_size)])


@FUNCTIONS.register(Convolution)
class DepthwiseFunction(SlidingFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        self.storage = weight_storage(inputs[1], device)
        require(1 < self.node.groups == inputs[0].shape[1] == outputs[0].shape[1], "not depthwise")
        self.window = self.node.window(inputs[0].shape, inputs[1].shape)

    def check_types(self) -> None:
        if not self.on_codes:
            return super().check_types()
        require(math.prod(self.inputs[1].shape[2:]) * 255 * 255 < 2**24, "float32 cannot hold its sums")
        return require_integer_sums(self.fused, self.inputs, self.outputs[0].info, self.device)

    def ending(self, inputs: Sequence[View], y: Argument) -> tuple[Argument, Attachment]:
        if self.on_codes:
            return y, attach_requantization(self.fused, self.inputs, inputs, y, input_zero=0)
        return super().ending(inputs, y)

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        weights = self.inputs[1]
        values, storage = (derive(steps, weights, weights.info), FLOAT32) if self.on_codes else (weights, self.storage)
        return self.slide("DEPTHWISE", [table("weights", _by_tap, values, storage)], inputs, output)


def _by_tap(weights: Array, storage: np.dtype[np.floating]) -> Array:
    return np.ascontiguousarray(weights.reshape(len(weights), -1).T, storage)


@FUNCTIONS.register(Pool)
class PoolFunction(SlidingFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        require(self.node.kind != "l2" and not self.node.is_global(inputs[0].shape), "expands to simpler nodes")
        self.window = self.node.window(inputs[0].shape)

    def check_types(self) -> None:
        same_codes = self.on_codes and self.inputs[0].info.quantization == self.outputs[0].info.quantization
        if not (same_codes and self.node.kind == "max" and not self.fused.epilogue):
            super().check_types()

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        if self.node.kind == "max":
            return self.slide("MAX_POOL", [], inputs, output)
        counts = [
            table(name, _counts, self.window, axis, self.node.count_include_pad)
            for axis, name in enumerate(("row_counts", "column_counts"))
        ]
        return self.slide("AVG_POOL", counts, inputs, output)


def _counts(window: Window, axis: int, include_padding: bool) -> Array:
    return window.counts(axis, include_padding).astype(np.float32)
