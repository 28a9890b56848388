"""Transposed convolution, which backends run as an ordinary convolution and an interleaving."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from . import checks
from .convolution import Convolution, group_width
from .derived import derive
from .errors import GraphError
from .graph import Graph
from .movement import Permute, Slice, reshape
from .node import Node, Tensor
from .tensor_info import Array, Shape, TensorInfo, require_floats, require_images, require_shape
from .window import Sizes, pair


@dataclass(frozen=True, eq=False)
class TransposedConvolution(Node):
    """Each pixel adds its multiple of (C, filters / groups, kh, kw) weights to the output, `stride` apart.

    `padding` is cut from the (top, left, bottom, right) of the result, and `output_padding` extends its
    bottom and right.
    """

    stride: Sizes = 1
    padding: Sequence[int] = (0, 0, 0, 0)
    dilation: Sizes = 1
    groups: int = 1
    _: KW_ONLY
    output_padding: Sequence[int] = (0, 0)

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        require_images(x)
        require_floats(x, weights, bias)
        if weights.rank != 4 or weights.shape[0] != x.shape[1]:
            raise GraphError(f"weights must have shape ({x.shape[1]}, filters / groups, kh, kw), got {weights.shape}")
        filters = weights.shape[1] * checks.integer("groups", self.groups, minimum=1)
        group_width(x.shape[1], filters, self.groups)
        require_shape("bias", bias, (filters,))
        pads, extra = (
            checks.integers("padding", self.padding, 0),
            checks.integers("output_padding", self.output_padding, 0),
        )
        if (len(pads), len(extra)) != (4, 2):
            raise GraphError(f"expected four pads and two output pads, got {pads} and {extra}")
        size = self._output_size(x.shape, weights.shape)
        if min(*size, *x.shape[2:]) < 1:
            raise GraphError(f"an image of {x.shape[2:]} with pads {pads} leaves no output")
        return x.with_shape((x.shape[0], filters, *size))

    def reference(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        (sy, sx), (dy, dx) = pair("stride", self.stride), pair("dilation", self.dilation)
        (batch, channels, rows, columns), filters = x.shape, weights.shape[1] * self.groups
        (top, left, bottom, right), (height, width) = self.padding, self._output_size(x.shape, weights.shape)
        pixels = x.astype(np.float64).reshape(batch, self.groups, channels // self.groups, rows * columns)
        by_group = weights.reshape(self.groups, channels // self.groups, *weights.shape[1:])
        y = np.zeros((batch, filters, top + height + bottom, left + width + right))
        for ky, kx in np.ndindex(weights.shape[2:]):
            products = (by_group[..., ky, kx].mT @ pixels).reshape(batch, filters, rows, columns)
            y[..., ky * dy :: sy, kx * dx :: sx][..., :rows, :columns] += products
        images = y[..., top : top + height, left : left + width]
        return images if bias is None else images + bias[:, None, None]

    def expand(self, graph: Graph, x: Tensor, weights: Tensor, *bias: Tensor) -> Tensor | None:
        """Outputs at one offset within the stride, a phase, are a convolution with every stride-th tap."""
        if any(parameter.value is None for parameter in (weights, *bias)):
            return None
        stride, size = pair("stride", self.stride), self._output_size(x.shape, weights.shape)
        kernels = graph.add(derive(_phase_kernels, weights, stride, pair("dilation", self.dilation), self.groups))
        biases = [graph.add(derive(_phase_bias, tensor, stride, self.groups)) for tensor in bias]

        # Pad only as far as the rows and columns that survive the cut.
        skipped = np.minimum(np.floor_divide(self.padding[:2], stride), np.subtract(kernels.shape[2:], 1))
        before = np.subtract(kernels.shape[2:], 1) - skipped
        after = np.maximum((np.add(self.padding[:2], size) - 1) // stride + 1 - x.shape[2:], 0)
        after = np.maximum(after, skipped + 1 - x.shape[2:])
        convolution = Convolution(padding=(*before.tolist(), *after.tolist()), groups=self.groups, name=self.name)
        phases = graph.add(convolution, x, kernels, *biases)

        (batch, _, rows, columns), per_group = phases.shape, weights.shape[1]
        phases = reshape(graph, phases, (batch, self.groups, *stride, per_group, rows, columns))
        interleaved = graph.add(Permute((0, 1, 4, 5, 2, 6, 3), name=self.name), phases)
        images = reshape(graph, interleaved, (batch, self.groups * per_group, rows * stride[0], columns * stride[1]))
        starts = self.padding[:2] - skipped * stride
        return graph.add(Slice(starts.tolist(), (starts + size).tolist(), (2, 3), name=self.name), images)

    def _output_size(self, x: Shape, weights: Shape) -> Shape:
        kernel, dilation = pair("kernel", weights[2:]), pair("dilation", self.dilation)
        covered = covered_size(x[2:], kernel, pair("stride", self.stride), dilation)
        return tuple(covered[axis] + self.output_padding[axis] - sum(self.padding[axis::2]) for axis in range(2))


def covered_size(size: Shape, kernel: Shape, stride: Shape, dilation: Shape) -> Shape:
    """The height and width that the kernels reach, before any padding."""
    return tuple((n - 1) * s + (k - 1) * d + 1 for n, k, s, d in zip(size, kernel, stride, dilation, strict=True))


def _phase_kernels(weights: Array, stride: Shape, dilation: Shape, groups: int) -> Array:
    """Convolution weights whose filters are ordered by group, row phase, column phase and original filter."""
    channels, per_group, height, width = weights.shape
    rows, columns = (height - 1) * dilation[0] // stride[0] + 1, (width - 1) * dilation[1] // stride[1] + 1
    dense = np.zeros((channels, per_group, rows * stride[0], columns * stride[1]), weights.dtype)
    dense[..., :: dilation[0], :: dilation[1]][..., :height, :width] = weights
    split = dense.reshape(groups, channels // groups, per_group, rows, stride[0], columns, stride[1])
    flipped = split.transpose(0, 4, 6, 2, 1, 3, 5)[..., ::-1, ::-1]
    return np.ascontiguousarray(flipped).reshape(-1, channels // groups, rows, columns)


def _phase_bias(bias: Array, stride: Shape, groups: int) -> Array:
    return np.tile(bias.reshape(groups, -1), stride[0] * stride[1]).ravel()
