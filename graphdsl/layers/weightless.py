"""Layers that apply one node to the tail."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from graphdsl.nodes import Elementwise, Flatten, Pad, Permute, Pool, Reshape, Slice, Softmax, Split, activation

from .base import Layer, TailLayer

if TYPE_CHECKING:
    from graphdsl.stream import Stream


class FlattenLayer(Flatten, TailLayer): ...


class PadLayer(Pad, TailLayer): ...


class PermuteLayer(Permute, TailLayer): ...


class PoolingLayer(Pool, TailLayer): ...


class ReshapeLayer(Reshape, TailLayer): ...


class SliceLayer(Slice, TailLayer): ...


class SoftmaxLayer(Softmax, TailLayer): ...


class SplitLayer(Split, TailLayer): ...


@dataclass(frozen=True, eq=False)
class ActivationLayer(Layer):
    """Applies the function of that name in `graphdsl.nodes.ACTIVATIONS`; some take the parameters `a` and `b`."""

    function: str
    a: float | None = None
    b: float | None = None

    def apply(self, stream: Stream, name: str) -> None:
        stream.add(Elementwise(activation(self.function, self.a, self.b), name=name), stream.tail)
