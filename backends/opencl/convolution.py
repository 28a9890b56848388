"""Convolution as an implicit matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from graphdsl.nodes import Array, Convolution, Fused, Node, Shape, Tensor, TensorInfo, Window, derive
from graphdsl.nodes.sizes import ceil_div

from ..codes import encoding, steps
from ..function import require
from ..views import View
from .costs import ranked_tiles
from .images import ImageFunction, attach_epilogue, by_group, window_definitions
from .kernel import FUNCTIONS, HALF, Kernel, attach, table
from .limits import Limits
from .quantized import attach_requantization, require_integer_sums
from .source import WIDEST_RUN, Argument
from .tiles import FILTER_BLOCK, FRAGMENT_BYTES, Product
from .warpgroups import build_tile

# Coordinates over (image, group, channel, row, column).
_TAPS = [[0], [3], [4], [1], [2]]
_PIXEL_GROUP_FILTER = [[0, 3, 4], [1], [2]]

_EACH_BYTE = 0x01010101


def weight_storage(weights: Tensor, limits: Limits) -> np.dtype[Any]:
    require(weights.value is not None, "the weights are not constant")
    return HALF if limits.half else weights.dtype


def is_in_fragments(operand: Argument, tensor_cores: bool) -> bool:
    """Whether it lies in memory as the 16-byte fragments that are multiplied."""
    dtype = operand.view.dtype
    return dtype == (HALF if tensor_cores else np.float32) and operand.run * dtype.itemsize >= FRAGMENT_BYTES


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
        x, y, like_input, like_output = _by_group(self.node.groups, inputs[0], output)
        prologue = attach("prologue", self.fused.prologue, x, self.fused.split(inputs)[1], like_input)
        epilogue = attach_epilogue(self.fused, inputs, y, like_output)

        # The tensor cores would round an input that was promised float32 arithmetic.
        tensor_cores = self.device.ptx and self.storage == HALF and (self.device.half or x.view.dtype == HALF)
        weights = table("weights", _pack, self.inputs[1], self.node.groups, self.storage, tensor_cores)
        plain = not self.fused.prologue and is_in_fragments(x, tensor_cores)
        product, definitions = self.product(
            self.inputs[1].shape, plain, tensor_cores, is_in_fragments(weights, tensor_cores)
        )
        arguments = [x, weights, *prologue.arguments, *epilogue.arguments]
        tiles = ranked_tiles(product, self.device)
        build, programs = partial(build_tile, product), prologue.source + epilogue.source
        return Kernel("convolution", definitions, arguments, y, tiles, build, programs)

    def product(
        self, weights: Shape, plain_patches: bool, tensor_cores: bool = False, plain_weights: bool = True
    ) -> tuple[Product, dict[str, object]]:
        """The matrix product and its definitions. Plain operands lie in memory as the fragments that are multiplied."""
        groups, (filters, channels, *taps) = self.node.groups, weights
        window = self.node.window(self.inputs[0].shape, self.inputs[1].shape)
        product = Product(
            groups=groups,
            pixels=self.outputs[0].info.size // filters,
            filters=filters // groups,
            channels=channels,
            taps=math.prod(taps),
            tensor_cores=tensor_cores,
            asynchronous=self.device.ptx and plain_patches,
        )
        return product, product_definitions(product, window, plain_patches, plain_weights)


def product_definitions(
    product: Product, window: Window, plain_patches: bool, plain_weights: bool
) -> dict[str, object]:
    return {
        "GROUPS": product.groups,
        "PIXELS": product.pixels,
        "FILTERS": product.filters,
        "CHANNELS": product.channels,
        "CHANNEL_BLOCK": _channel_block(product.channels),
        "PADDED": any(window.pads),
        "PATCHES_ARE_FRAGMENTS": plain_patches,
        "TENSOR_CORES": product.tensor_cores,
        "WEIGHTS_ARE_FRAGMENTS": plain_weights,
        **window_definitions(window),
    }


@FUNCTIONS.register(Convolution)
class IntegerConvolutionFunction(ConvolutionFunction):
    """A word of four channels takes the place of a float, and a dot product that of a multiplication."""

    def check_types(self) -> None:
        require(self.on_codes, "it is not quantised")
        require_integer_sums(self.fused, self.inputs, self.outputs[0].info, self.device)

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        x, y, _, like_output = _by_group(self.node.groups, inputs[0], output)
        codes, (_, channels, height, _) = encoding(self.inputs[0].info), self.inputs[1].shape
        signed_zero = -codes["low"] - 128
        epilogue = attach_requantization(self.fused, self.inputs, inputs, y, signed_zero, like_output)
        words = derive(_as_words, self.inputs[1], self.inputs[1].info)
        weights = table("weights", _pack, words, self.node.groups, words.value.dtype, False)
        product, definitions = self.product(words.value.shape, x.run >= 16)
        definitions |= {
            "BYTE_CHANNELS": channels,
            "PATCHES_ARE_WORDS": x.run >= 4,
            "PASSES": words.value.shape[2] // height,
            "ZERO_WORD": f"{codes['zero_point'] % 256 * _EACH_BYTE}u",
            "TO_SIGNED": f"{(128 - codes['flip']) * _EACH_BYTE}u",
        }
        arguments, tiles = [x, weights, *epilogue.arguments], ranked_tiles(product, self.device)
        return Kernel("convolution", definitions, arguments, y, tiles, product.build, epilogue.source, on_codes=True)


def _by_group(groups: int, source: View, output: View) -> tuple[Argument, Argument, partial[View], partial[View]]:
    """The input and the output, and what gives other views the axes of each."""
    like_input, like_output = (partial(by_group, view.shape, groups) for view in (source, output))
    x, y = Argument("x", like_input(source), _TAPS), Argument("y", like_output(output), _PIXEL_GROUP_FILTER)
    return x, y, like_input, like_output


def _as_words(weights: Array, info: TensorInfo) -> Array:
    """Distances from the zero point, four channels to a word. What a byte cannot hold is left to a further pass."""
    rest = np.pad(steps(weights, info), [(0, 0), (0, -weights.shape[1] % 4), (0, 0), (0, 0)])
    passes: list[Array] = []
    while not passes or rest.any():
        passes.append(rest.clip(-128, 127))
        rest = rest - passes[-1]
    channels_last = np.ascontiguousarray(np.concatenate(passes, axis=2).transpose(0, 2, 3, 1), np.int8)
    return channels_last.view(np.uint32).transpose(0, 3, 1, 2)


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
