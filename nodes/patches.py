"""Convolution as a product of two tensors, for float64 and for weights that are not known until the run."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .composite import Parts
from .convolution import Convolution, finish_product
from .elementwise import Elementwise
from .graph import Graph
from .matmul import MatMul, exact_matmul, transposed
from .movement import Concat, Permute, Slice, Split, reshape
from .node import Tensor
from .program import Operand, Program
from .quantized import whole_numbers
from .taps import framed, taps_along
from .tensor_info import FLOAT32
from .window import Window

_LARGEST_PATCHES = 1 << 22  # elements
_TAPS_AT_A_TIME = 7  # which keeps the program short enough for one pass


def convolve_by_matmul(graph: Graph, node: Convolution, *inputs: Tensor) -> Tensor:
    x, weights, *bias = inputs
    window, groups, name = node.window(x.shape, weights.shape), node.groups, node.name
    (batch, *_), (filters, channels, height, width) = x.shape, weights.shape
    depth, pixels = channels * height * width, window.output[0] * window.output[1]
    if x.dtype == np.float64 and channels == 1 and filters == groups:
        return _depthwise(graph, window, name, *inputs)
    if height * width > 1 and batch * groups * depth * pixels > _LARGEST_PATCHES and batch * pixels > 1:
        return _in_halves(graph, node, window, *inputs)
    if on_codes := bool(x.info.quantization):
        x, weights = (whole_numbers(graph, tensor, FLOAT32, name) for tensor in (x, weights))

    def multiply(a: Tensor, b: Tensor) -> Tensor:
        return exact_matmul(graph, a, b, name=name) if on_codes else graph.add(MatMul(name=name), a, b)

    patches = reshape(graph, _patches(graph, x, window, groups, name), (batch, groups, depth, pixels))
    matrices = reshape(graph, graph.add(Permute((0, 3, 2, 1), name=name), weights), (groups, filters // groups, depth))
    if height == width == groups == 1:  # which keeps channels last, and the rows of a fully connected node, in place
        sums = graph.add(Permute((0, 1, 3, 2)), multiply(transposed(graph, patches), transposed(graph, matrices)))
    else:
        sums = multiply(matrices, patches)
    y = reshape(graph, sums, (batch, filters, *window.output), name)
    if on_codes:
        return finish_product(graph, node, y, inputs, (-1, 1, 1))
    for tensor in bias:
        y = graph.add(Elementwise(Operand(0) + Operand(1), name=name), y, reshape(graph, tensor, (filters, 1, 1)))
    return y


def _depthwise(graph: Graph, window: Window, name: str, x: Tensor, weights: Tensor, *bias: Tensor) -> Tensor:
    """With one filter to multiply, patches would cost more than they save. A few taps are added at a time."""
    parts, channels = Parts(graph, name), x.shape[1]
    rows = taps_along(graph, framed(graph, x, window, 0, name), window, 0)
    taps = [tap for row in rows for tap in taps_along(graph, row, window, 1)]
    factors = parts.unstack(parts.reshape(weights, channels, 1, 1, len(taps)))
    total = parts.reshape(bias[0], channels, 1, 1) if bias else parts.constant(0, x.dtype)
    for start in range(0, len(taps), _TAPS_AT_A_TIME):
        some = slice(start, start + _TAPS_AT_A_TIME)
        total = parts.compute(_with_products, *taps[some], *factors[some], total, like=x.info)
    return total


def _with_products(*operands: Program) -> Program:
    *factors, total = operands
    half = len(factors) // 2
    return sum((a * b for a, b in zip(factors[:half], factors[half:], strict=True)), total)


def _in_halves(graph: Graph, node: Convolution, window: Window, x: Tensor, *parameters: Tensor) -> Tensor:
    """Two convolutions, each of half the images, or else rows or columns, whose patches can share memory."""
    if x.shape[0] > 1:
        axis, halves = 0, graph.add_all(Split((x.shape[0] // 2, -1), name=node.name), x)
    else:
        side = int(window.output[0] == 1)
        axis, x, node = 2 + side, framed(graph, x, window, 0, node.name), replace(node, padding=0)
        bands = np.array_split(window.positions(side) + window.pads[side], 2)
        halves = tuple(graph.add(Slice([int(band.min())], [int(band.max()) + 1], [axis]), x) for band in bands)
    return graph.add(Concat(axis, name=node.name), *(graph.add(replace(node), half, *parameters) for half in halves))


def _patches(graph: Graph, x: Tensor, window: Window, groups: int, name: str) -> Tensor:
    """The images as (N, groups, kw * kh * channels of a group, output rows, output columns)."""
    x = framed(graph, x, window, 0, name)
    x = reshape(graph, x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    for side in range(2):
        taps = taps_along(graph, x, window, side)
        x = graph.add(Concat(2, name=name), *taps) if len(taps) > 1 else taps[0]
    return x
