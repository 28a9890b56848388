"""Moves zero padding into the convolution that reads it."""

from dataclasses import replace

from graphdsl.nodes import Convolution, Graph, Pad, Tensor
from graphdsl.nodes.window import LARGEST_PARAMETER

from .rewrite import Match, joined_name, require, rule


@rule(Pad, Convolution, quantized=True)
def fold_padding(graph: Graph, pad: Match[Pad], conv: Match[Convolution]) -> Tensor:
    batch, channels, (top, bottom), (left, right) = pad.node.pairs
    require(pad.node.mode == "constant" and pad.node.value == 0, "the padding is not zeros")
    require(not any(batch + channels), "the padding is not only on height and width")
    x, weights, *bias = conv.inputs
    own = conv.node.window(x.shape, weights.shape).pads
    padding = [a + b for a, b in zip(own, (top, left, bottom, right), strict=True)]
    require(max(padding) <= LARGEST_PARAMETER, "the padding is wider than a convolution allows")
    return graph.add(replace(conv.node, padding=padding, name=joined_name(pad, conv)), pad.inputs[0], weights, *bias)
