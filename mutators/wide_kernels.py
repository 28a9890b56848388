"""Opens a first layer's wide, strided kernel to Winograd's method. Backends add this pass."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from graphdsl.nodes import Array, Convolution, Fused, Graph, Node, Slice, Tensor, derive
from graphdsl.nodes.sizes import round_up

from .pipeline import Mutator
from .rewrite import Match, require, require_constants, require_float32, rule

_MOST_GATHERED_CHANNELS = 32
_FEWEST_FILTERS = 48


def narrow_wide_kernels(is_fast: Callable[[Node, Sequence[Tensor]], bool]) -> Mutator:
    """The mutator that gathers small patches as channels, and convolves those 3x3, if `is_fast(node, inputs)`.

    Three patches of 3 at a stride of 2 span a kernel of 7. So 7x7 on 3 channels becomes 3x3 on 27, for which
    Winograd's method needs 61 products for each output rather than 147.
    """

    @rule(Convolution | Fused)
    def narrow_wide_kernels(graph: Graph, match: Match[Node]) -> Tensor | None:
        fused = Fused.of(match.node)
        core = fused.core
        if not isinstance(core, Convolution) or core.stride == (1, 1) or core.groups > 1 or fused.prologue:
            return None
        x, weights, *rest = match.inputs
        window = core.window(x.shape, weights.shape)
        (size, width), (stride, across) = window.kernel, window.stride
        patch = size - 2 * stride
        if (size, stride, window.dilation) != (width, across, (1, 1)) or patch < stride or size**2 < 5 * patch**2:
            return None
        require_float32(x)
        require_constants(weights)
        filters, channels = weights.shape[:2]
        require(channels * patch**2 <= _MOST_GATHERED_CHANNELS and filters >= _FEWEST_FILTERS, "gathering costs more")
        gather = Convolution(core.stride, core.padding, method="direct", name=core.name)
        gathered = graph.add(gather, x, graph.add(derive(_selectors, channels, patch)))
        patches = graph.add(Slice([0], [channels * patch**2], [1], name=core.name), gathered)
        narrow = replace(fused, core=replace(core, stride=1, padding=0))
        inputs = (patches, graph.add(derive(_by_patch, weights, stride)), *rest)
        require(is_fast(narrow, inputs), "the target would not use Winograd's method")
        return graph.add(narrow, *inputs)

    return narrow_wide_kernels


def _selectors(channels: int, patch: int) -> Array:
    """With spare filters, so that each pixel fills whole cache lines."""
    count = channels * patch**2
    return np.eye(round_up(count, 16), count, dtype=np.float32).reshape(-1, channels, patch, patch)


def _by_patch(weights: Array, stride: int) -> Array:
    """Patches overlap, so each weight goes to the last patch that covers it."""
    filters, channels, size, _ = weights.shape
    patch = size - 2 * stride
    tap = np.minimum(np.arange(size) // stride, 2)
    within = np.arange(size) - tap * stride
    result = np.zeros((filters, channels, patch, patch, 3, 3), np.float32)
    result[:, :, within[:, None], within, tap[:, None], tap] = weights
    return result.reshape(filters, -1, 3, 3)
