"""Two small fully connected layers in a row, as in squeeze-and-excite, where a launch costs more than the work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from graphdsl.mutators import Mutator
from graphdsl.mutators.rewrite import Match, joined_name, rule
from graphdsl.nodes import FLOAT32, Array, Convolution, Fused, Graph, Node, Tensor, TensorInfo
from graphdsl.nodes.sizes import ceil_div

from ..views import CHANNELS_LAST, Buffer, Storage, View
from .convolution import weight_storage
from .elementwise import Strip
from .images import attach_epilogue
from .kernel import FUNCTIONS, HALF, Build, FloatFunction, Grid, Kernel, table
from .limits import Limits
from .source import Argument

_LANES = 4
_MOST_HIDDEN, _MOST_WEIGHTS = 64, 2**16  # every work group reads all the first layer's
_IMAGE_CHANNEL = [[0], [1]]


@dataclass(frozen=True, eq=False)
class Bottleneck(Node):
    """Reads the first convolution's inputs and then, from `boundary` on, the second's but for its images."""

    first: Fused
    second: Fused
    boundary: int

    def infer(self, *inputs: TensorInfo) -> TensorInfo:
        return inputs[0].with_shape((inputs[0].shape[0], inputs[self.boundary].shape[0], 1, 1))


def fuse_bottlenecks(limits: Limits) -> Mutator:
    @rule(Convolution | Fused, Convolution | Fused)
    def fuse_bottlenecks(graph: Graph, first: Match[Node], second: Match[Node]) -> Tensor | None:
        suits_device = limits.style != "registers" and limits.group_size >= 128 and limits.local_bytes >= 2**13
        if not (suits_device and _is_small_and_dense(first) and _is_small_and_dense(second)):
            return None
        images, hidden = first.output.shape[:2]
        if hidden > _MOST_HIDDEN or images > limits.units or first.output in second.inputs[1:]:
            return None
        node = Bottleneck(
            Fused.of(first.node), Fused.of(second.node), len(first.inputs), name=joined_name(first, second)
        )
        return graph.add(node, *first.inputs, *second.inputs[1:])

    return fuse_bottlenecks


def _is_small_and_dense(match: Match[Node]) -> bool:
    fused = Fused.of(match.node)
    if not isinstance(fused.core, Convolution) or fused.core.groups > 1 or fused.prologue:
        return False
    x, weights = match.inputs[:2]
    is_dense = x.shape[2:] == weights.shape[2:] == (1, 1) and fused.core.padding == (0, 0, 0, 0)
    fits = x.dtype in (FLOAT32, HALF) and x.info.size > 0 and 0 < weights.info.size <= _MOST_WEIGHTS
    return is_dense and fits and weights.value is not None


@FUNCTIONS.register(Bottleneck)
class BottleneckFunction(FloatFunction):
    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        node, (images, filters) = self.node, output.shape[:2]
        hidden, channels = self.inputs[1].shape[:2]
        weights = [
            table(name, _by_input, tensor, weight_storage(tensor, self.device))
            for name, tensor in {"first": self.inputs[1], "second": self.inputs[node.boundary]}.items()
        ]
        # The hidden layer is never stored, but its program's operands take their coordinates from it.
        unstored = View.dense(Buffer(Storage.ARENA, 0), FLOAT32, (images, hidden, 1, 1), CHANNELS_LAST)
        x, middle, y = (
            Argument(name, view, _IMAGE_CHANNEL) for name, view in {"x": inputs[0], "": unstored, "y": output}.items()
        )
        between = attach_epilogue(node.first, inputs[: node.boundary], middle, name="between")
        epilogue = attach_epilogue(node.second, [unstored, *inputs[node.boundary :]], y)
        return Kernel(
            "bottleneck",
            {"CHANNELS": channels, "HIDDEN": hidden, "FILTERS": filters},
            [x, *weights, *between.arguments, *epilogue.arguments],
            y,
            [Strip(_LANES, size) for size in self.device.group_sizes(512, 256, 128)],
            partial(_build, images, filters),
            between.source + epilogue.source,
        )


def _build(images: int, filters: int, strip: Strip) -> Build:
    return Build({}, [Grid("bottleneck", images * ceil_div(filters, _LANES * strip.group_size), strip.group_size)])


def _by_input(weights: Array, storage: np.dtype[Any]) -> Array:
    """(input, output), with each row padded to whole vectors."""
    return np.ascontiguousarray(np.pad(weights[..., 0, 0].T, [(0, 0), (0, -len(weights) % _LANES)]), storage)
