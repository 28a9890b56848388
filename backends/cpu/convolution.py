"""Direct convolution, which also serves fully connected layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphdsl.cython_kernels.arguments import Source
from graphdsl.nodes import Convolution, Operand, derive

from ..function import require
from ..views import View
from .kernel_function import Launch, Linker, functions
from .memory import CACHE_LINE, round_up
from .panels import Panels
from .programs import always_writing, cycles_per_vector
from .window_function import POINTER_BYTES, WindowFunction, is_pixel_matrix, matrix

# Sized for 1 MiB of L2 on a Zen 5 core, and small enough for half of that.
_WEIGHT_BLOCK_BYTES = 64 << 10
_RESIDENT_WEIGHT_BYTES = 256 << 10
_LARGEST_INPUT_BYTES = 400 << 10
_SMALL_BLOCK_BYTES = 64 << 10
_MOST_STAGED_CHANNELS = 8


class GemmFunction(WindowFunction):
    """A convolution on the GEMM tile."""

    adds_in_registers = True

    def check(self) -> None:
        super().check()
        weights = self.parameters[0].shape
        require(self.node.groups == 1 or weights[1] > 1, "it is depthwise")
        self.panels = Panels.of(self.device, weights, self.node.groups)


@dataclass(frozen=True)
class _Reading:
    """How the tile walks its input: `taps` runs of `depth` values, over weights whose axes are in `order`."""

    source: Source
    taps: int
    depth: int
    order: tuple[int, int, int] = (2, 3, 1)
    planes: int = 0


@functions.register(Convolution)
class DirectFunction(GemmFunction):
    def check(self) -> None:
        super().check()
        window = self.window
        pointwise = window.kernel == window.stride == (1, 1) and not any(window.pads)
        require(pointwise or not self.fused.prologue, "only a pointwise convolution takes a prologue")
        self.by_rows = 4 * self.parameters[0].info.size <= _RESIDENT_WEIGHT_BYTES

    def reads_images(self, view: View) -> bool:
        if self.fused.prologue:
            return is_pixel_matrix(view)
        return view.is_contiguous(1) or self._staged_planes(view) > 0

    def _staged_planes(self, view: View) -> int:
        """As how many planes a few channels can be staged, row by row; or 0."""
        window, channels = self.window, self.x[1]
        overlapping = all(stride <= size for stride, size in zip(window.stride, window.kernel, strict=True))
        if channels > _MOST_STAGED_CHANNELS or self.node.groups > 1 or window.dilation != (1, 1) or not overlapping:
            return 0
        if view.is_contiguous(1):
            return int(view.strides[3] == channels and window.kernel[1] > 1)
        return channels * view.is_contiguous(3)

    def _reading(self, view: View) -> _Reading:
        rows, columns = self.window.kernel
        if self.fused.prologue:
            return _Reading(Source.PROLOGUE, 1, self.panels.channels)
        if planes := self._staged_planes(view):
            order = (1, 2, 3) if planes > 1 else (2, 3, 1)
            return _Reading(Source.PADDED_ROWS, planes * rows, columns * self.x[1] // planes, order, planes)
        return _Reading(Source.IN_PLACE, rows * columns, self.panels.channels)

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        x, panels, window, lanes = inputs[0], self.panels, self.window, self.device.lanes
        reading = self._reading(x)
        length = reading.taps * reading.depth
        cycles = self.pixels * length * panels.padded_filters / lanes / 2 + self.epilogue_cycles
        cycles += self.pixels * self.x[1] / lanes * cycles_per_vector(self.fused.prologue)
        cycles = max(cycles, length * panels.padded_filters / 6)  # the weights have to arrive from L3 or beyond
        span = self.pixels // (self.x[0] if reading.planes else 1)
        block = self._block(span, length, cycles)

        pointers, staged_lines, staged_line, tap_offsets = block, block, 0, np.zeros(reading.taps)
        window_fields = self.window_fields(linker, x)
        if reading.source == Source.IN_PLACE:
            pointers *= reading.taps
        elif reading.source == Source.PROLOGUE:
            staged_line = round_up(self.x[1], lanes) | lanes  # an odd number of vectors spreads rows over the cache
            window_fields["source"] = matrix(linker, x)
        else:
            staged_line = (window.pads[1] + self.x[3] + window.pads[3]) * self.x[1] // reading.planes
            staged_lines = -(-(block - 1) // self.y[3]) * window.stride[0] + window.kernel[0]
            tap_offsets = np.add.outer(np.arange(reading.planes) * staged_lines, range(window.kernel[0])) * staged_line
        sums_offset = round_up(pointers * POINTER_BYTES, CACHE_LINE)
        staged_offset = sums_offset + block * panels.width * 4

        rows_per_block = _WEIGHT_BLOCK_BYTES // (4 * panels.width)
        weights = linker.constant(derive(Panels.pack, panels, self.parameters[0], reading.order))
        prologue, operands = always_writing(self.fused.prologue or Operand(0)), self.fused.split(inputs)[1]
        fields = {
            "window": window_fields,
            "source": reading.source,
            "prologue": self.program_fields(linker, prologue, operands, self.x, Operand(0)),
            "panels": panels.fields(linker, weights, self.parameters[1:], reading.taps, reading.depth),
            "epilogue": self.epilogue_fields(linker, inputs, output),
            "tap_offsets": linker.table(tap_offsets, np.intp),
            "span": span,
            "block": block,
            "tap_block": max(1, rows_per_block // reading.depth),
            "depth_block": _even_part(reading.depth, rows_per_block * 3 // 2, 4),
            "staged_planes": reading.planes,
            "staged_lines": staged_lines,
            "staged_line": staged_line,
            "sums_offset": sums_offset,
            "staged_offset": staged_offset,
        }
        units = self.pixels // span * -(-span // block) * panels.count
        scratch = staged_offset + max(1, reading.planes) * staged_lines * staged_line * 4
        return Launch("convolution", fields, units, cycles, scratch)

    def _block(self, span: int, length: int, cycles: float) -> int:
        """How many pixels to take through all the panels at a time.

        Threads share blocks, so that each keeps its rows from layer to layer, or the panels of one block
        where the weights outweigh the input.
        """
        panels, window = self.panels, self.window
        weight_bytes = length * panels.padded_filters * 4
        pixel_bytes = 4 * self.x[1] * min(math.prod(window.stride) + 1, math.prod(window.kernel))
        if weight_bytes <= _RESIDENT_WEIGHT_BYTES:
            largest = _SMALL_BLOCK_BYTES // (pixel_bytes + 4 * self.y[1])
        else:
            largest = _LARGEST_INPUT_BYTES // (pixel_bytes + 4 * panels.width)
        blocks = -(-span // max(largest, 8 * panels.tile_height))
        threads = min(self.device.threads, self.device.tasks(cycles))
        by_panels = weight_bytes > 2 * span * pixel_bytes and panels.count >= 2 * threads
        if blocks > 1 or not by_panels:
            blocks = round_up(blocks, threads)
        return min(span, round_up(-(-span // blocks), panels.tile_height if blocks > 4 * threads else 1))


def _even_part(total: int, largest: int, multiple: int) -> int:
    """The size of the fewest nearly equal parts of at most about `largest`."""
    return round_up(-(-total // -(-total // largest)), multiple)
