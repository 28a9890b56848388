"""Depth-first order: takes a band of rows through several layers while it is in the cache. Backends add it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from graphdsl.nodes import Concat, Convolution, Fused, Graph, Node, Pool, Slice, Tensor, Window

from .pipeline import Mutator

_MOST_REPEATED_ROWS = 0.15
_MOST_BANDS = 256


@dataclass(frozen=True)
class _Stage:
    """A convolution or a pool, perhaps fused, with its tensors."""

    node: Node
    inputs: Sequence[Tensor]
    output: Tensor
    window: Window

    def rows_for(self, rows: range) -> range:
        """The input rows under these output rows, padding included."""
        window = self.window
        first, last = (row * window.stride[0] - window.pads[0] for row in (rows[0], rows[-1]))
        return range(first, last + (window.kernel[0] - 1) * window.dilation[0] + 1)

    def real_rows_for(self, rows: range) -> range:
        needed = self.rows_for(rows)
        return range(max(0, needed.start), min(self.window.size[0], needed.stop))

    def add_band(self, graph: Graph, x: Tensor, image: int, rows: range) -> Tensor:
        """This stage for some output rows of one image, given the input rows that they need."""
        needed, real, (_, left, bottom, right) = self.rows_for(rows), self.real_rows_for(rows), self.window.pads
        padding = real.start - needed.start, left, min(bottom, needed.stop - real.stop), right
        fused = Fused.of(self.node)
        assert isinstance(fused.core, Convolution | Pool)
        core = replace(fused.core, padding=padding)
        if isinstance(core, Convolution):
            core = replace(core, method="direct")  # as for the whole image, so that the sums are the same
        (_, *parameters), before, after = fused.split(self.inputs)
        operands = [_band(graph, t, image, real) for t in before] + [_band(graph, t, image, rows) for t in after]
        return graph.add(replace(fused, core=core) if fused is self.node else core, x, *parameters, *operands)


def run_in_bands(
    least_bytes: int, cache_bytes: int, threads: int, by_rows: Callable[[Node, Sequence[Tensor]], bool]
) -> Mutator:
    """The mutator that cuts each chain of windows with intermediates beyond `least_bytes` into bands.

    A band fills `cache_bytes` for each thread. Which chains are cut decides layouts, and so the order of later sums:
    it is settled as for two threads, and then more of them only make bands taller.
    `by_rows(node, inputs)` says whether a node gives the same bits, as fast, on a part of its rows.
    The planner makes views of the slices and concatenations, and reuses one band's memory for the next.
    """

    def run_in_bands(graph: Graph) -> bool:
        chains = list(_chains(graph, least_bytes, 2 * cache_bytes, by_rows))
        for chain in chains:
            # An earlier chain may have replaced what this one reads.
            chain = [replace(stage, inputs=graph.inputs(stage.node)) for stage in chain]
            last, bands = chain[-1], _bands(chain, max(2, threads) * cache_bytes)
            images = [
                _join(graph, last, 2, [_add_band(graph, chain, image, rows) for rows in bands])
                for image in range(last.output.shape[0])
            ]
            graph.replace(last.output, _join(graph, last, 0, images))
            graph.prune([last.node])
        return bool(chains)

    return run_in_bands


def _chains(
    graph: Graph, least_bytes: int, cache_bytes: int, by_rows: Callable[[Node, Sequence[Tensor]], bool]
) -> Iterator[list[_Stage]]:
    ending_in: dict[Tensor, list[_Stage]] = {}
    for node in graph.in_order():
        core, inputs = Fused.of(node).core, graph.inputs(node)
        if not isinstance(core, Convolution | Pool):
            continue
        x, (output,) = inputs[0], graph.outputs(node)
        if max(_bytes(x), _bytes(output)) <= least_bytes or not by_rows(node, inputs):
            continue
        window = core.window(x.shape, inputs[1].shape) if isinstance(core, Convolution) else core.window(x.shape)
        if window.dilation[0] > 1 or max(window.pads[::2]) >= window.kernel[0] or window.output[0] < 4:
            continue
        stage = _Stage(node, inputs, output, window)
        ending_in[output] = [stage]
        follows = x in ending_in and _bytes(x) > least_bytes and len(graph.readers(x)) == 1
        if follows and _is_worthwhile([*ending_in[x], stage], cache_bytes):
            ending_in[output] = [*ending_in.pop(x), stage]
    return (chain for chain in ending_in.values() if len(chain) > 1)


def _bands(chain: Sequence[_Stage], cache_bytes: int) -> list[range]:
    """The last stage's rows, cut so that each stage's input and output fit the cache together."""
    images, _, height, _ = chain[-1].output.shape
    largest = max(_bytes(stage.inputs[0]) + _bytes(stage.output) for stage in chain)
    count = min(height // 2, max(2, math.ceil(largest / images / cache_bytes)))
    # Depthwise kernels work on pairs of rows.
    starts = [2 * (height // 2 * band // count) for band in range(count)]
    return [range(*ends) for ends in pairwise([*starts, height])]


def _rows_of_each_stage(chain: Sequence[_Stage], rows: range) -> list[range]:
    outputs = [rows]
    for stage in chain[:0:-1]:
        outputs.append(stage.real_rows_for(outputs[-1]))
    return outputs[::-1]


def _is_worthwhile(chain: Sequence[_Stage], cache_bytes: int) -> bool:
    """Bands overlap, so the first stage computes some rows twice."""
    bands, (images, _, height, _) = _bands(chain, cache_bytes), chain[0].output.shape
    computed = sum(len(_rows_of_each_stage(chain, rows)[0]) for rows in bands)
    return computed <= (1 + _MOST_REPEATED_ROWS) * height and len(bands) * images <= _MOST_BANDS


def _add_band(graph: Graph, chain: Sequence[_Stage], image: int, rows: range) -> Tensor:
    outputs = _rows_of_each_stage(chain, rows)
    x = _band(graph, chain[0].inputs[0], image, chain[0].real_rows_for(outputs[0]))
    for stage, stage_rows in zip(chain, outputs, strict=True):
        x = stage.add_band(graph, x, image, stage_rows)
    return x


def _band(graph: Graph, tensor: Tensor, image: int, rows: range) -> Tensor:
    """The part of an operand for these rows of this image. Axes along which it is broadcast stay whole."""
    parts = {-4: range(image, image + 1), -2: rows}
    cut = {axis: part for axis, part in parts.items() if tensor.info.rank >= -axis and tensor.shape[axis] > 1}
    if not cut:
        return tensor
    return graph.add(Slice([p.start for p in cut.values()], [p.stop for p in cut.values()], list(cut)), tensor)


def _join(graph: Graph, stage: _Stage, axis: int, parts: Sequence[Tensor]) -> Tensor:
    return graph.add(Concat(axis, name=stage.node.name), *parts) if len(parts) > 1 else parts[0]


def _bytes(tensor: Tensor) -> int:
    return tensor.info.size * tensor.dtype.itemsize
