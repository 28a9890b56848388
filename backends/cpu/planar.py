"""Depthwise convolution and pooling on planar images, for where a change of layout would cost more than the work."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from graphdsl.cython_kernels.arguments import Fold
from graphdsl.nodes import Window
from graphdsl.nodes.sizes import ceil_div, round_up

from ..views import View
from .device import Device
from .image_rows import planes
from .kernel_function import Fields, Launch, Linker
from .spaces import space

_STAGED_FLOATS = 6000  # half of L1
_WIDEST_STRIP = 2048


@dataclass(frozen=True)
class PlanarWindows:
    """Cuts each plane of the output into blocks whose input, with its padding, fits L1."""

    window: Window
    device: Device

    @property
    def fits(self) -> bool:
        staged = self._extent(0) * self.window.stride[1] * self._run
        return max(self.window.stride) <= self.device.family("planar").largest_stride and staged <= 2 * _STAGED_FLOATS

    def _extent(self, axis: int) -> int:
        return (self.window.kernel[axis] - 1) * self.window.dilation[axis] + 1

    @property
    def _strip(self) -> int:
        height, width = self.window.output
        return min(width, _WIDEST_STRIP if height == 1 else _WIDEST_STRIP // 8)

    @property
    def _run(self) -> int:
        return round_up(self._strip + (self._extent(1) - 1) // self.window.stride[1], self.device.lanes)

    def launch(self, linker: Linker, x: View, output: View, fold: Fold, fields: Fields) -> Launch:
        """`fields` are the tables and the bounds."""
        window, group, lanes = self.window, self.device.family("planar").group, self.device.lanes
        (height, width), (down, across) = window.output, window.stride
        line = across * self._run
        rows = min(height, group * max(1, (_STAGED_FLOATS // line - self._extent(0) + down) // down // group))

        columns, phases = np.divmod(np.arange(window.kernel[1]) * window.dilation[1], across)
        along_rows = phases * self._run + columns
        down_columns = np.arange(window.kernel[0]) * window.dilation[0] * line
        square = (
            window.kernel[0] if window.kernel[0] == window.kernel[1] and window.dilation[0] == 1 and down <= 2 else 0
        )
        # Only a maximum is the same when its axes are taken apart.
        if fold == Fold.LARGEST and down * window.kernel[1] + window.kernel[0] + 3 < math.prod(window.kernel):
            taps, square = {"along_rows": along_rows, "taps": down_columns}, 0
        else:
            taps = {"along_rows": np.empty(0), "taps": np.add.outer(down_columns, along_rows)}

        sizes, source, result = planes(linker, x, output, (0, 1))
        fields |= {
            "space": space(*sizes, height, width),
            "blocks": {"rows": rows, "columns": self._strip},
            "source": source,
            "output": result | {"row": output.strides[2], "column": 1},
            "size": window.size,
            "source_row": x.strides[2],
            "stride": window.stride,
            "pads": window.pads[:2],
            "extent": self._extent(0),
            "run": self._run,
            "fold": fold,
            "square": square,
            "channels": x.shape[1],
            **{
                name: {"count": each.size, "offsets": linker.table(each.ravel(), np.intp)}
                for name, each in taps.items()
            },
        }
        units = math.prod(sizes) * ceil_div(height, rows) * ceil_div(width, self._strip)
        cycles = (2 * x.size + output.size * sum(each.size for each in taps.values())) / lanes
        # Groups of vectors reach beyond the last row and the last column.
        scratch = 4 * (((rows + group) * down + self._extent(0)) * line + group * lanes)
        return Launch("planar", fields, units, cycles, scratch, family="planar")
