"""Convolution as an implicit matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from graphdsl.nodes import Array, Convolution, Fused, Node, Shape, Tensor

from ..function import require
from ..views import View
from .images import ImageFunction, window_definitions
from .kernel import FUNCTIONS, HALF, Kernel, attach, ceil_div, table
from .limits import Limits
from .source import WIDEST_RUN, Argument
from .tiles import FILTER_BLOCK, Product, ranked_tiles

# Coordinates over (image, group, channel, row, column).
_TAPS = [[0], [3], [4], [1], [2]]
_PIXEL_GROUP_FILTER = [[0, 3, 4], [1], [2]]


def weight_storage(weights: Tensor, limits: Limits) -> np.dtype[Any]:
    require(weights.value is not None, "the weights are not constant")
    return HALF if limits.half else weights.dtype


def takes_prologue(fused: Fused, inputs: Sequence[Tensor]) -> bool:
    """A prologue works on whole vectors of channels, and a larger window would repeat it for every tap."""
    _, channels, *taps = inputs[1].shape
    return channels % WIDEST_RUN == 0 and taps == [1, 1]


@FUNCTIONS.register(Convolution)
class ConvolutionFunction(ImageFunction):
    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        self.storage = weight_storage(inputs[1], device)
        require(not self.fused.prologue or takes_prologue(self.fused, inputs), "the prologue has to run first")

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        groups, (filters, channels, *taps) = self.node.groups, self.inputs[1].shape
        window = self.node.window(inputs[0].shape, self.inputs[1].shape)
        like_input, like_output = (partial(_by_group, view.shape, groups) for view in (inputs[0], output))
        x, y = Argument("x", like_input(inputs[0]), _TAPS), Argument("y", like_output(output), _PIXEL_GROUP_FILTER)
        prologue = attach("prologue", self.fused.prologue, x, self.fused.split(inputs)[1], like_input)
        program, others = self.epilogue(inputs)
        epilogue = attach("epilogue", program, y, others, like_output)

        # The tensor cores would round an input that was promised float32 arithmetic.
        tensor_cores = self.device.ptx and self.storage == HALF and (self.device.half or x.view.dtype == HALF)
        weights = table("weights", _pack, self.inputs[1], groups, self.storage, tensor_cores)
        fragment = np.dtype(HALF if tensor_cores else np.float32)
        plain = not self.fused.prologue and x.view.dtype == fragment and x.run * fragment.itemsize >= 16
        product = Product(
            groups=groups,
            pixels=output.size // filters,
            filters=filters // groups,
            depth=channels * math.prod(taps),
            tensor_cores=tensor_cores,
            gathers=channels * fragment.itemsize % 16 != 0,
            asynchronous=self.device.ptx and plain,
        )
        definitions = {
            "GROUPS": groups,
            "PIXELS": product.pixels,
            "FILTERS": product.filters,
            "DEPTH": product.depth,
            "CHANNELS": channels,
            "PADDED": any(window.pads),
            "PATCHES_ARE_FRAGMENTS": plain,
            "TENSOR_CORES": tensor_cores,
            "PTX": self.device.ptx and self.storage == fragment,
            **window_definitions(window),
        }
        arguments = [x, weights, *prologue.arguments, *epilogue.arguments]
        tiles = ranked_tiles(product, self.device)
        return Kernel("convolution", definitions, arguments, y, tiles, product.build, prologue.source + epilogue.source)


def _by_group(shape: Shape, groups: int, view: View) -> View:
    split = view.broadcast(shape).reshape((shape[0], groups, shape[1] // groups, *shape[2:]))
    assert split, "an axis can be split in any view"
    return split


def _pack(weights: Array, groups: int, storage: np.dtype[Any], tensor_cores: bool) -> Array:
    """(group, step, the step's weights in the order of `place_in_step`), padded with zeros."""
    filters, depth, step = len(weights) // groups, weights[0].size, 32 if tensor_cores else 4
    blocks, steps = ceil_div(filters, FILTER_BLOCK), ceil_div(depth, step)
    matrix = np.zeros((groups, blocks * FILTER_BLOCK, steps * step), storage)
    matrix[:, :filters, :depth] = weights.transpose(0, 2, 3, 1).reshape(groups, filters, depth)
    if tensor_cores:
        # Filter 8a + 2q + b of a block is column 2a + b of quarter q, so item a is left with filters 8a to 8a + 7.
        packed = matrix.reshape(groups, blocks, 4, 4, 2, steps, step).transpose(0, 5, 1, 3, 2, 4, 6)
    else:
        packed = matrix.reshape(groups, blocks, FILTER_BLOCK, steps, step).transpose(0, 3, 1, 4, 2)
    return np.ascontiguousarray(packed).reshape(groups, steps, -1)
