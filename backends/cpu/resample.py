"""Linear resampling along one axis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from graphdsl.nodes import Resample
from graphdsl.nodes.movement import resized

from ..views import Order, View
from .kernel_function import KernelFunction, Launch, Linker, functions
from .spaces import Loops, is_contiguous_inside


@functions.register(Resample)
class ResampleFunction(KernelFunction):
    def reads(self, index: int, view: View) -> bool:
        # On the way to an output, it is cheaper to change the layout before the tensor grows.
        in_order = not self.wanted or view.follows(self.wanted.order)
        return in_order and not view.repeats and is_contiguous_inside(view)

    def input_order(self, index: int, view: View) -> Order:
        return (self.wanted or view).order

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return inputs[0].order

    def writes(self, view: View) -> bool:
        return is_contiguous_inside(view)

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        (x,), axis = inputs, self.node.axis
        start = replace(x, shape=output.shape, strides=resized(x.strides, axis, 0))
        others = [other for other in x.order if other != axis and x.shape[other] > 1]
        along_rows = not others or x.strides[axis] == 1
        loops = Loops.over([start, output], others, [axis])
        if not along_rows:
            loops.move_to_rows(-1)
        cycles = output.size * (2 if along_rows else 3 / self.device.lanes)
        blocks, units = loops.cut(self.device, cycles)
        lower, upper, weights = self.node.taps()
        fields = {
            "space": loops.space,
            "blocks": blocks,
            "source": linker.operand(x, loops.strides[0]),
            "output": linker.operand(output, loops.strides[1]),
            "along_rows": along_rows,
            "lower": linker.table(lower * x.strides[axis], np.intp),
            "upper": linker.table(upper * x.strides[axis], np.intp),
            "weights": linker.table(weights),
        }
        return Launch("resample", fields, units, cycles)
