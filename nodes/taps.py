"""The taps of a sliding window, as views of the images."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from .elementwise import Elementwise
from .graph import Graph
from .movement import Slice
from .node import Tensor
from .padding import Pad
from .program import Operand, Program, apply
from .window import Window

_AT_A_TIME = 8


def framed(graph: Graph, x: Tensor, window: Window, fill: float, name: str) -> Tensor:
    """The images with all the padding that some window reaches."""
    return graph.add(Pad(window.reach, fill, axes=(2, 3), name=name), x) if any(window.reach) else x


def taps_along(graph: Graph, x: Tensor, window: Window, side: int) -> list[Tensor]:
    """What each tap meets along one `side` of images that are `framed`."""
    span, stride = (window.output[side] - 1) * window.stride[side] + 1, window.stride[side]
    starts = [tap * window.dilation[side] for tap in range(window.kernel[side])]
    return [graph.add(Slice([start], [start + span], [side - 2], [stride]), x) for start in starts]


def fold_windows(graph: Graph, x: Tensor, window: Window, operation: str, fill: float, name: str) -> Tensor:
    """Each window's elements under an associative operation, one side after the other."""

    def fold(tensors: Sequence[Tensor]) -> Tensor:
        operands: list[Program] = list(map(Operand, range(len(tensors))))
        program = reduce(partial(apply, operation), operands)
        return graph.add(Elementwise(program, name=name), *tensors) if len(tensors) > 1 else tensors[0]

    x = framed(graph, x, window, fill, name)
    for side in range(2):
        taps = taps_along(graph, x, window, side)
        while len(taps) > 1:
            taps = [fold(taps[start : start + _AT_A_TIME]) for start in range(0, len(taps), _AT_A_TIME)]
        (x,) = taps
    return x
