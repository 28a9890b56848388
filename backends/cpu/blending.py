"""Resampling of float64, an axis at a time."""

import math
from collections.abc import Sequence

import numpy as np

from graphdsl.nodes import Resample

from ..function import require
from ..views import Order, View, row_major
from .image_rows import is_dense, planes
from .kernel_function import KernelFunction, Launch, Linker, functions
from .spaces import Loops


@functions.register(Resample)
class BlendFunction(KernelFunction):
    """The axes after the node's are a row."""

    checks_types = True

    def check(self) -> None:
        x, *tables = self.inputs
        require(x.dtype == self.outputs[0].dtype == np.float64, "it is not float64")
        require(len(self.node.axes) == 1, "it resamples several axes")
        require(all(table.value is not None for table in tables), "its tables are not constant")
        self.axis, self.taps = self.node.taps(x.info, [table.value for table in tables]).popitem()

    def reads(self, index: int, view: View) -> bool:
        return index > 0 or self.writes(view)

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return row_major(len(inputs[0].shape))

    def writes(self, view: View) -> bool:
        return is_dense(view, range(self.axis + 1, len(view.shape)))

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        x, axis, columns = inputs[0], self.axis, math.prod(output.shape[self.axis + 1 :])
        sizes, source, result = planes(linker, x, output, range(axis))
        loops = Loops([*sizes, output.shape[axis], columns], [])
        cycles = output.size * self.taps.width * 2 / min(columns, self.device.lanes // 2)
        blocks, units = loops.cut(self.device, cycles)
        fields = {
            "space": loops.space,
            "blocks": blocks,
            "source": source | {"column": 1},
            "output": result | {"row": output.strides[axis], "column": 1},
            "source_row": x.strides[axis],
            "taps": self.taps.width,
            "starts": linker.table(self.taps.starts, np.intp),
            "weights": linker.table(self.taps.weights, np.float64),
        }
        return Launch("blending", fields, units, cycles, family="blending")
