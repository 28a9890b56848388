"""Winograd's F(4x4, 3x3): a transform, an ordinary grouped 1x1 convolution, and a transform back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from graphdsl.mutators import Mutator
from graphdsl.mutators.rewrite import Match, rule
from graphdsl.nodes import FLOAT32, Array, Convolution, Fused, Graph, Node, Shape, Tensor, TensorInfo, Window, derive
from graphdsl.nodes.sizes import ceil_div

from ..views import View
from .costs import fastest_cycles, streaming_cycles
from .elementwise import Strip, strip_build
from .images import IMAGE_ROW_COLUMN_CHANNEL, ImageFunction, attach_epilogue, by_group, window_definitions
from .kernel import FUNCTIONS, Kernel
from .limits import Limits
from .source import Argument
from .tiles import Product

_SIDE, _POINTS = 4, 36
_TILE_POINT_CHANNEL = [[0, 3, 4], [1], [2]]


def _powers(count: int) -> Array:
    """Evaluates a polynomial at five points and infinity. These points lose half as many digits as 0, ±1, ±2."""
    root = math.sqrt(2)
    return np.vstack([np.vander([0, root, -root, 1 / root, -1 / root], count, increasing=True), np.eye(count)[-1]])


def _tiles(images: int, window: Window) -> int:
    return images * math.prod(ceil_div(size, _SIDE) for size in window.output)


@dataclass(frozen=True, eq=False)
class ToPoints(Node):
    """A pixel for each tile, with a group of channels for each of its points."""

    window: Window

    def infer(self, x: TensorInfo) -> TensorInfo:
        return x.with_shape((1, _POINTS * x.shape[1], _tiles(x.shape[0], self.window), 1))


@dataclass(frozen=True, eq=False)
class FromPoints(Node):
    window: Window
    shape: Shape

    def infer(self, points: TensorInfo, bias: TensorInfo | None = None) -> TensorInfo:
        return points.with_shape(self.shape)


def apply_winograd(limits: Limits) -> Mutator:
    @rule(Convolution | Fused)
    def apply_winograd(graph: Graph, match: Match[Node]) -> Tensor | None:
        fused = Fused.of(match.node)
        core = fused.core
        if not isinstance(core, Convolution) or core.method not in (None, "winograd") or fused.prologue or limits.half:
            return None
        x, weights, *rest = match.inputs
        window = core.window(x.shape, weights.shape)
        if (window.kernel, window.stride, window.dilation, core.groups) != ((3, 3), (1, 1), (1, 1), 1):
            return None
        if weights.value is None or x.dtype != FLOAT32 or not x.info.size or not match.output.info.size:
            return None
        if not _pays(x.shape[0], weights.shape, window, limits, asked=core.method == "winograd"):
            return None
        points = graph.add(ToPoints(window, name=core.name), x)
        products = graph.add(
            Convolution(groups=_POINTS, name=core.name), points, graph.add(derive(_at_points, weights))
        )
        return graph.add(replace(fused, core=FromPoints(window, match.output.shape)), products, *rest)

    return apply_winograd


def _pays(images: int, weights: Shape, window: Window, limits: Limits, asked: bool) -> bool:
    (filters, channels, _, _), tiles = weights, _tiles(images, window)
    points_bytes = 4 * _POINTS * tiles * (channels + filters)
    weight_bytes = 4 * _POINTS * channels * filters
    if points_bytes + weight_bytes > min(limits.buffer_bytes // 2, 2**32):
        return False
    direct = Product(1, images * math.prod(window.output), filters, channels, 9, False, limits.ptx)
    at_points = replace(direct, groups=_POINTS, pixels=tiles, taps=1)
    transforms = streaming_cycles(1.5 * points_bytes + weight_bytes, launches=2, limits=limits)
    return asked or transforms + fastest_cycles(at_points, limits) < fastest_cycles(direct, limits)


def _at_points(weights: Array) -> Array:
    filters, channels = weights.shape[:2]
    transformed = np.kron(_powers(3), _powers(3)).astype(np.float32) @ weights.reshape(-1, 9).T
    return transformed.reshape(_POINTS * filters, channels, 1, 1)


class TransformFunction(ImageFunction):
    def transform(
        self, entry: str, matrix: Array, image: Argument, inputs: Sequence[Argument], y: Argument, programs: str = ""
    ) -> Kernel:
        images, channels = image.view.shape[:2]
        definitions = {
            entry.upper(): True,
            "IMAGES": images,
            "CHANNELS": channels,
            "MATRIX": matrix.round(12).tolist(),
            **window_definitions(self.node.window),
        }
        widths = [lanes for lanes in (2, 4, 1) if channels % lanes == 0]
        strips = [Strip(lanes, size) for size in self.device.group_sizes(128, 64) for lanes in widths]
        build = partial(strip_build, entry, _tiles(images, self.node.window) * channels)
        return Kernel("winograd", definitions, inputs, y, strips, build, programs)


def _points(name: str, view: View) -> Argument:
    return Argument(name, by_group(view.shape, _POINTS, view), _TILE_POINT_CHANNEL)


@FUNCTIONS.register(ToPoints)
class ToPointsFunction(TransformFunction):
    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        x = Argument("x", inputs[0], IMAGE_ROW_COLUMN_CHANNEL)
        return self.transform("to_points", np.linalg.inv(_powers(6)).T, x, [x], _points("y", output))


@FUNCTIONS.register(FromPoints)
class FromPointsFunction(TransformFunction):
    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        y = Argument("y", output, IMAGE_ROW_COLUMN_CHANNEL)
        epilogue, operands = attach_epilogue(self.fused, inputs, y)
        return self.transform("from_points", _powers(_SIDE).T, y, [_points("x", inputs[0]), *operands], y, epilogue)
