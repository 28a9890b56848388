"""Padding in one pass, for a caller's array. Other tensors are computed straight into their frame."""

from collections.abc import Sequence

import numpy as np

from graphdsl.nodes import Input, Pad
from graphdsl.nodes.movement import element_of

from ..function import require
from ..views import Order, View, row_major
from .image_rows import planes
from .kernel_function import KernelFunction, Launch, Linker, functions
from .spaces import Loops

_WIDEST_ROW = 4096  # beyond which the borders cost nothing as passes of their own


@functions.register(Pad)
class FrameFunction(KernelFunction):
    checks_types = True

    def check(self) -> None:
        (x,), pairs = self.inputs, self.node.pairs
        require(isinstance(x.node, Input), "its producer can write into the frame")
        require(len(pairs) > 1 and any(pairs[-1]) and not np.any(pairs[:-2]), "it does not pad rows within planes")
        require(self.outputs[0].shape[-1] <= _WIDEST_ROW, "its rows are long")

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return row_major(len(inputs[0].shape))

    def writes(self, view: View) -> bool:
        return view.is_contiguous(-1)

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        (x,), rank = inputs, len(output.shape)
        rows, columns = (self.node.sources(x.shape, axis) for axis in (-2, -1))
        sizes, source, result = planes(linker, x, output, range(rank - 2))
        loops = Loops([*sizes, len(rows), len(columns)], [])
        cycles = output.size * (output.dtype.itemsize / self.device.lanes + (len(columns) - x.shape[-1]) / len(columns))
        blocks, units = loops.cut(self.device, cycles, whole_rows=True)
        fields = {
            "space": loops.space,
            "blocks": blocks,
            "source": source,
            "output": result | {"row": output.strides[-2]},
            "before": self.node.pairs[-1][0],
            "width": x.shape[-1],
            "rows": linker.table(np.where(rows < 0, -1, rows * x.strides[-2]), np.intp),
            "columns": linker.table(columns, np.intp),
            "fill": int(element_of(self.inputs[0].info, self.node.value).view(f"u{x.dtype.itemsize}")),
        }
        return Launch("framing", fields, units, cycles, family="copying")
