"""What a layer is, and how layers compose."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from types import NoneType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, cast

import numpy as np

from graphdsl.nodes import GraphError, Node, QuantizationInfo
from graphdsl.weights import snapshot

if TYPE_CHECKING:
    from graphdsl.stream import Stream

LayerLike: TypeAlias = "Layer | Node | Stream | Sequence[LayerLike]"


@dataclass(frozen=True, eq=False)
class Layer:
    """An immutable description of nodes to add. Its parameters are checked when a stream applies it."""

    name: str = field(default="", kw_only=True)

    def __post_init__(self) -> None:
        self.__dict__.update({key: _frozen(value) for key, value in self.__dict__.items()})

    def __lshift__(self, other: LayerLike) -> Layer:
        return as_layer([self, other])

    def __rlshift__(self, other: LayerLike) -> Layer:
        return as_layer([other, self])

    def flattened(self) -> Sequence[Layer]:
        return (self,)

    def default_name(self, ordinal: int) -> str:
        """The name of a stream's first, second, ... unnamed layer of this class, such as "fully_connected#2"."""
        words = re.findall("[A-Z]+[^A-Z]*", type(self).__name__.removesuffix("Layer"))
        return f"{'_'.join(words).lower()}#{ordinal}"

    def check_types(self) -> None:
        """Refuse a flag or a quantisation of the wrong type, which would otherwise only be tested for truth."""
        for key, kinds in _checked_fields(cast(Any, type(self))):
            if not isinstance(value := getattr(self, key), kinds):
                raise GraphError(f"{key} must be a {kinds[0].__name__}, got {value!r:.80}")

    def apply(self, stream: Stream, name: str) -> None:
        """Add this layer's nodes to `stream` under `name`."""
        raise NotImplementedError


@cache
def _checked_fields(layer: type[Layer]) -> list[tuple[str, tuple[type, ...]]]:
    kinds = {"bool": (bool, np.bool_), "QuantizationInfo | None": (QuantizationInfo, NoneType)}
    return [(f.name, kinds[f.type]) for f in fields(layer) if isinstance(f.type, str) and f.type in kinds]


def _frozen(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return tuple(map(_frozen, value))
    if hasattr(value, "__array__") and not isinstance(value, np.generic | type):
        value = snapshot(value, "a layer's parameter")
        value.flags.writeable = False
    return value


@dataclass(frozen=True, eq=False)
class Chain(Layer):
    """Layers one after another: what `layer << layer` makes."""

    layers: Sequence[Layer]

    def __post_init__(self) -> None:
        pass  # already a tuple of layers, and long chains are built one `<<` at a time

    def flattened(self) -> Sequence[Layer]:
        return self.layers


@dataclass(frozen=True, eq=False)
class _Appended(Layer):
    other: Stream

    def apply(self, stream: Stream, name: str) -> None:
        stream.append_copy(self.other)


@dataclass(frozen=True, eq=False)
class _OnTail(Layer):
    node: Node

    def apply(self, stream: Stream, name: str) -> None:
        stream.add(replace(self.node, name=name), stream.tail)


class TailLayer(Layer):
    """Mixed into a node class, makes the layer that applies it to the tail: `class PadLayer(Pad, TailLayer)`."""

    def apply(self, stream: Stream, name: str) -> None:
        assert isinstance(self, Node)
        stream.add(node_class(type(self))(**self.parameters, name=name), stream.tail)


def node_class(layer: type[Layer]) -> type[Node]:
    """The node that a layer is declared over."""
    return next(base for base in layer.__mro__ if issubclass(base, Node) and not issubclass(base, Layer))


def is_stream(value: object) -> TypeGuard[Stream]:
    return hasattr(value, "finished_graph")


def as_layer(value: object) -> Layer:
    """Whatever may stand on the right of `<<`, as a layer."""
    if isinstance(value, Layer):
        return value
    if isinstance(value, list | tuple):
        layers: list[Layer] = []
        for part in value:
            layers += as_layer(part).flattened()
        return Chain(tuple(layers))
    if isinstance(value, Node):
        return _OnTail(value, name=value.name or type(value).__name__.lower())
    if is_stream(value):
        return _Appended(value, name=value.name)
    raise GraphError(f"`<<` takes a layer, a list of layers, a node or a stream, got {value!r:.80}")
