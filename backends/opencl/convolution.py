"""Convolution as an implicit matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from graphdsl.nodes import Array, Convolution, Fused, Node, Tensor

from ..function import require
from ..views import View
from .costs import ranked_tiles
from .images import ImageFunction, attach_epilogue, by_group, window_definitions
from .kernel import FUNCTIONS, HALF, Kernel, attach, ceil_div, table
from .limits import Limits
from .source import WIDEST_RUN, Argument
from .tiles import FILTER_BLOCK, Product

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
        like_input, like_output = (partial(by_group, view.shape, groups) for view in (inputs[0], output))
        x, y = Argument("x", like_input(inputs[0]), _TAPS), Argument("y", like_output(output), _PIXEL_GROUP_FILTER)
        prologue = attach("prologue", self.fused.prologue, x, self.fused.split(inputs)[1], like_input)
        epilogue = attach_epilogue(self.fused, inputs, y, like_output)

        # The tensor cores would round an input that was promised float32 arithmetic.
        tensor_cores = self.device.ptx and self.storage == HALF and (self.device.half or x.view.dtype == HALF)
        weights = table("weights", _pack, self.inputs[1], groups, self.storage, tensor_cores)
        fragment = np.dtype(HALF if tensor_cores else np.float32)
        plain = not self.fused.prologue and x.view.dtype == fragment and x.run * fragment.itemsize >= 16
        product = Product(
            groups=groups,
            pixels=output.size // filters,
            filters=filters // groups,
            channels=channels,
            taps=math.prod(taps),
            tensor_cores=tensor_cores,
            asynchronous=self.device.ptx and plain,
        )
        definitions = {
            "GROUPS": groups,
            "PIXELS": product.pixels,
            "FILTERS": product.filters,
            "CHANNELS": channels,
            "CHANNEL_BLOCK": _channel_block(channels),
            "PADDED": any(window.pads),
            "PATCHES_ARE_FRAGMENTS": plain,
            "TENSOR_CORES": tensor_cores,
            "WEIGHTS_ARE_FRAGMENTS": self.storage == fragment,
            **window_definitions(window),
        }
        arguments = [x, weights, *prologue.arguments, *epilogue.arguments]
        tiles = ranked_tiles(product, self.device)
        return Kernel("convolution", definitions, arguments, y, tiles, product.build, prologue.source + epilogue.source)


def _channel_block(channels: int) -> int:
    return next(block for block in (64, 32, channels) if channels % block == 0)


def _pack(weights: Array, groups: int, storage: np.dtype[Any], tensor_cores: bool) -> Array:
    """(group, step, the step's weights in the order of `place_in_step`), padded with zeros."""
    filters, depth, step = len(weights) // groups, weights[0].size, 32 if tensor_cores else 4
    blocks, steps = ceil_div(filters, FILTER_BLOCK), ceil_div(depth, step)
    matrix = np.zeros((groups, blocks * FILTER_BLOCK, steps * step), storage)
    by_block = weights.reshape(len(weights), -1, _channel_block(weights.shape[1]), weights[0, 0].size)
    matrix[:, :filters, :depth] = by_block.swapaxes(2, 3).reshape(groups, filters, depth)
    if tensor_cores:
        # Filter 8a + 2q + b of a block is column 2a + b of quarter q, so item a is left with filters 8a to 8a + 7.
        packed = matrix.reshape(groups, blocks, 4, 4, 2, steps, step).transpose(0, 5, 1, 3, 2, 4, 6)
    else:
        packed = matrix.reshape(groups, blocks, FILTER_BLOCK, steps, step).transpose(0, 3, 1, 4, 2)
    return np.ascontiguousarray(packed).reshape(groups, steps, -1)
