"""The table of nodes, and what a row of it has to work with."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike

from graphdsl.nodes import Array, Node, Shape, TensorInfo
from graphdsl.nodes.outline import Outline
from graphdsl.rows import Rows

OPSET = 21


class NoStandardForm(Exception):
    """Raised in a row whose operators cannot stand for this use of its node."""


def require(condition: object) -> None:
    if not condition:
        raise NoStandardForm


@dataclass(eq=False)
class Wire:
    """A tensor of the file. Its name is a wish until all are made distinct. Only a row's inputs have an `info`."""

    name: str
    info: TensorInfo = field(default=TensorInfo(()))
    fixed: bool = True
    """Whether no dynamic axis reaches it."""
    value: Array | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.info.dtype

    @property
    def rank(self) -> int:
        return self.info.rank

    @property
    def shape(self) -> Shape:
        """Sizes that may change must stay out of the file."""
        require(self.fixed)
        return self.info.shape


Source: TypeAlias = Wire | Array | np.generic | Sequence[int] | None
"""An operator's input: a tensor, a small constant (a list holds int64), or None where it is omitted."""


@dataclass(eq=False)
class Branch:
    """A graph inside an operator, and the tensors around it by the names that it knows them under."""

    graph: onnx.GraphProto
    outer: Mapping[str, Wire]


@dataclass(eq=False)
class Operator:
    """An operator of the file. Outside the standard domain, its kind is "domain.Type"."""

    kind: str
    name: str
    inputs: Sequence[Wire | None]
    outputs: Sequence[Wire]
    attributes: dict[str, Any]

    @property
    def reads(self) -> list[Wire | None]:
        branches = [value for value in self.attributes.values() if isinstance(value, Branch)]
        return [*self.inputs, *(wire for branch in branches for wire in branch.outer.values())]


@dataclass
class Writer:
    """Collects the operators that stand for the node called `name`, whose outputs `results` describes."""

    name: str
    results: Sequence[TensorInfo] = ()
    says_all: bool = True
    """A row clears this where its one operator leaves out a parameter of the node."""
    operators: list[Operator] = field(default_factory=list)

    def add_all(self, kind: str, count: int, /, *inputs: Source, **attributes: Any) -> list[Wire]:
        """Attributes that are None are left out."""
        name, given = f"{self.name}/{kind}", {key: value for key, value in attributes.items() if value is not None}
        wires = [source if isinstance(source, Wire | None) else self.constant(source) for source in inputs]
        outputs = [Wire(name) for _ in range(count)]
        self.operators.append(Operator(kind, name, wires, outputs, given))
        return outputs

    def add(self, kind: str, /, *inputs: Source, **attributes: Any) -> Wire:
        return self.add_all(kind, 1, *inputs, **attributes)[0]

    def cast(self, x: Wire, own: DTypeLike, wanted: DTypeLike) -> Wire:
        return x if np.dtype(own) == wanted else self.add("Cast", x, to=element_type(wanted))

    def constant(self, value: Array | np.generic | Sequence[int]) -> Wire:
        array = np.asarray(value, np.int64 if isinstance(value, Sequence) else None)
        return self.add("Constant", value=onnx.numpy_helper.from_array(array))


def element_type(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def type_of(info: TensorInfo, free: Mapping[int, str | None] = {}) -> onnx.TypeProto:
    """`free` gives the axes that are dynamic although `info` has a size for them, each with its name."""
    axes, dtype = (info.axes, info.kind) if isinstance(info, Outline) else (info.shape, info.dtype)
    sizes = [size if isinstance(size, int) else size.label or None for size in axes or ()]
    shape = None if axes is None else [free.get(axis, size) for axis, size in enumerate(sizes)]
    return onnx.helper.make_tensor_type_proto(0 if dtype is None else element_type(dtype), shape)


Row: TypeAlias = Callable[..., Wire | Sequence[Wire]]
"""Takes a `Writer`, the node and its inputs. Behind a dynamic axis the node is as written, and otherwise concrete."""

ROWS: Rows[type[Node], Row] = Rows()
writes = ROWS.enter
