"""Nodes that rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from graphdsl.nodes import Broadcast, Concat, Copy, Flatten, Node, Pad, Permute, Reinterpret, Reshape, Slice, Split
from graphdsl.nodes.debugging import Print
from graphdsl.nodes.fixed_size import FixedSize
from graphdsl.nodes.movement import Stack, element_of
from graphdsl.nodes.rearranging import ChannelShuffle, DepthToSpace, SpaceToDepth

from .table import Wire, Writer, require, writes

FAR = 2**31 - 2  # beyond every axis. ONNX Runtime reads the limits of int32 and int64 as open ends.


@writes(Copy, Print, Reinterpret)
def identity(out: Writer, node: Node, x: Wire) -> Wire:
    out.says_all &= not isinstance(node, Reinterpret)
    return out.add("Identity", x)


@writes(FixedSize)
def fixed_size(out: Writer, node: FixedSize, x: Wire) -> Wire:
    """A Split into one part refuses any other size."""
    out.says_all = False
    return out.add("Split", x, [node.size], axis=node.axis)


@writes(Reshape, Flatten)
def reshape(out: Writer, node: Reshape | Flatten, x: Wire) -> Wire:
    if isinstance(node, Flatten):
        return out.add("Flatten", x, axis=node.axis)
    return out.add("Reshape", x, node.shape, allowzero=1 if node.allow_zero and 0 in node.shape else None)


@writes(Permute)
def permute(out: Writer, node: Permute, x: Wire) -> Wire:
    return out.add("Transpose", x, perm=[axis % len(node.axes) for axis in node.axes] or None)


@writes(Broadcast)
def broadcast(out: Writer, node: Broadcast, x: Wire) -> Wire:
    return out.add("Expand", x, node.shape)


@writes(Concat)
def concat(out: Writer, node: Concat, *parts: Wire) -> Wire:
    return out.add("Concat", *parts, axis=node.axis)


@writes(Stack)
def stack(out: Writer, node: Stack, *parts: Wire) -> Wire:
    return out.add("Concat", *(out.add("Unsqueeze", x, [node.axis]) for x in parts), axis=node.axis)


@writes(Slice)
def slice_axes(out: Writer, node: Slice, x: Wire) -> Wire:
    if not node.starts:
        return x
    steps = [int(np.clip(step, -FAR, FAR)) for step in node.steps or [1] * len(node.starts)]
    starts = [_bound(start, 0 if step > 0 else -1) for start, step in zip(node.starts, steps, strict=True)]
    ends = [_bound(end, FAR if step > 0 else -FAR) for end, step in zip(node.ends, steps, strict=True)]
    return out.add("Slice", x, starts, ends, node.axes or range(len(starts)), steps)


def _bound(given: int | None, open_end: int) -> int:
    return open_end if given is None else max(-FAR, min(given, FAR))


@writes(Split)
def split(out: Writer, node: Split, x: Wire) -> Sequence[Wire]:
    if not isinstance(node.parts, Sequence):
        return out.add_all("Split", node.parts, x, axis=node.axis, num_outputs=node.parts)
    if -1 not in node.parts:
        return out.add_all("Split", len(node.parts), x, node.parts, axis=node.axis)
    rest = node.parts.index(-1)
    from_end = [-size or FAR for size in accumulate(node.parts[:rest:-1], initial=0)]
    cuts = [*accumulate(node.parts[:rest], initial=0), *reversed(from_end)]
    return [out.add("Slice", x, [start], [end], [node.axis]) for start, end in pairwise(cuts)]


@writes(Pad)
def pad(out: Writer, node: Pad, x: Wire) -> Wire:
    pairs = node.pairs
    require(node.mode != "symmetric" and pairs)
    if node.mode in ("reflect", "wrap") and x.fixed:  # runtimes go around an axis only once
        require(all(max(pair) < size for pair, size in zip(pairs, x.shape, strict=True)))
    value = element_of(x.info, node.value) if node.mode == "constant" and node.value else None
    return out.add("Pad", x, np.array(pairs, np.int64).T.ravel(), value, node.axes, mode=node.mode)


@writes(DepthToSpace)
def depth_to_space(out: Writer, node: DepthToSpace, x: Wire) -> Wire:
    return out.add("DepthToSpace", x, blocksize=node.block, mode=node.mode)


@writes(SpaceToDepth)
def space_to_depth(out: Writer, node: SpaceToDepth, x: Wire) -> Wire:
    blocks = out.add("SpaceToDepth", x, blocksize=node.block)
    return blocks if node.mode == "DCR" else _shuffle(out, blocks, node.block**2)


@writes(ChannelShuffle)
def channel_shuffle(out: Writer, node: ChannelShuffle, x: Wire) -> Wire:
    require(not x.fixed)  # the expansion is shorter
    return _shuffle(out, x, node.groups)


def _shuffle(out: Writer, x: Wire, groups: int) -> Wire:
    shape = out.add("Shape", x)
    channels = out.add("Range", np.int64(0), out.add("Gather", shape, np.int64(1)), np.int64(1))
    order = out.add("Reshape", out.add("Transpose", out.add("Reshape", channels, [groups, -1])), [-1])
    return out.add("Gather", x, order, axis=1)
