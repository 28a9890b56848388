"""Recurrent layers, with PyTorch's keys and order of gates."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from graphdsl.nodes import (
    Array,
    Constant,
    GraphError,
    Permute,
    Program,
    Reshape,
    Shape,
    Tensor,
    activation,
    checks,
    derive,
)
from graphdsl.nodes.fixed_size import fix_sizes
from graphdsl.nodes.recurrent import DIRECTIONS, GRU, LSTM, RNN, SIGMOID, Recurrent

from .joins import JoinOperand, resolve
from .weighted import LayerWithWeights, Weight, is_array

if TYPE_CHECKING:
    from graphdsl.stream import Stream


@dataclass(frozen=True, eq=False)
class _RecurrentLayer(LayerWithWeights):
    units: int
    _: KW_ONLY
    direction: str = "forward"
    batch_first: bool = True
    activation: str | Program = "tanh"
    hidden: JoinOperand | None = None
    lengths: JoinOperand | None = None
    return_state: bool = False
    level: int | None = 0
    recurrent_weights: Weight = None
    recurrent_bias: Weight = None

    @property
    def _activation(self) -> Program:
        return self.activation if isinstance(self.activation, Program) else activation(self.activation)

    def _read(self, stream: Stream, node: Recurrent, key: str, given: Weight, shape: Shape) -> Constant:
        """One weight, stacked over the directions."""
        key += "" if self.level is None else f"_l{checks.integer('level', self.level, minimum=0)}"
        if len(DIRECTIONS[checks.choice("direction", self.direction, DIRECTIONS)]) == 1:
            return derive(_stack, self._weight(stream, node, key, given, shape))
        if is_array(given):
            return self._weight(stream, node, key, given, (2, *shape))
        backward = f"{given}_reverse" if isinstance(given, str) else given
        both = (key, given), (f"{key}_reverse", backward)
        return derive(_stack, *(self._weight(stream, node, *source, shape) for source in both))

    def _biases(self, stream: Stream, node: Recurrent) -> list[Constant]:
        """That of the input and that of the state. One that is left out is zero."""
        rows = node.gates * checks.integer("units", self.units, minimum=1)
        only_given = is_array(self.weights) or not (self.bias is None or self.bias is True)
        return [
            Constant(np.zeros((len(DIRECTIONS.get(self.direction, ())), rows), stream.dtype))
            if given is False or (given is None and only_given)
            else self._read(stream, node, key, given, (rows,))
            for key, given in (("bias_ih", self.bias), ("bias_hh", self.recurrent_bias))
        ]

    def _add(
        self,
        stream: Stream,
        node: Recurrent,
        bias: Constant,
        width: int,
        parameters: Mapping[str, Constant],
        **states: JoinOperand | None,
    ) -> None:
        graph, x, name, rows = stream.graph, stream.tail, node.name, node.gates * self.units
        if x.info.rank not in (2, 3):
            raise GraphError(f"expected one step (N, inputs) or a sequence of rank 3, got shape {x.shape}")
        weights = self._read(stream, node, "weight_ih", self.weights, (rows, x.shape[-1]))
        recurrent = self._read(stream, node, "weight_hh", self.recurrent_weights, (rows, width))
        optional = {key: graph.add(constant) for key, constant in parameters.items()}
        optional |= {key: self._state(stream, state, name) for key, state in states.items() if state is not None}
        if self.lengths is not None:
            (optional["lengths"],) = resolve(stream, [self.lengths], np.int32)

        def swapped(tensor: Tensor) -> Tensor:
            return graph.add(Permute((1, 0, 2), name=name), tensor)

        steps = _with_leading_axis(stream, x, name) if x.info.rank == 2 else swapped(x) if self.batch_first else x
        inputs = steps, *map(graph.add, (weights, bias, recurrent)), *optional.values()
        y, *last = graph.add_all(replace(node, optional=tuple(optional)), *inputs)
        y = _without_leading_axis(stream, y, name) if x.info.rank == 2 else swapped(y) if self.batch_first else y
        if not self.return_state:
            last = []
        elif self.direction != "bidirectional":
            last = [_without_leading_axis(stream, state, name) for state in last]
        stream.move_to(y, *last)

    def _state(self, stream: Stream, state: JoinOperand, name: str) -> Tensor:
        (tensor,) = resolve(stream, [state], stream.dtype)
        return _with_leading_axis(stream, tensor, name) if tensor.info.rank == 2 else tensor


def _stack(*arrays: Array) -> Array:
    return np.stack(arrays) if len(arrays) > 1 else arrays[0][None]


def _with_leading_axis(stream: Stream, x: Tensor, name: str) -> Tensor:
    return stream.graph.add(Reshape((1, -1, x.shape[-1]), name=name), fix_sizes(stream.graph, x, [-1], name))


def _without_leading_axis(stream: Stream, x: Tensor, name: str) -> Tensor:
    return stream.graph.add(Reshape((-1, x.shape[-1]), name=name), x)


@dataclass(frozen=True, eq=False)
class LSTMLayer(_RecurrentLayer):
    """Long short-term memory over a sequence (N, T, inputs), or over one step (N, inputs).

    The result is the hidden state after each step: (N, T, width), or (N, width). Without `batch_first`, T comes first.
    `direction` may be "reverse", or "bidirectional", which joins the two results along the last axis. `lengths`
    (int32, one for each sequence) ends sequences early, with zeros after them.

    `hidden` and `cell` are the states to start from, by default zero. With `return_state`, the outputs are the result
    and the last hidden and cell states. States are (N, width). When bidirectional, they and any arrays of weights have
    a leading axis of 2.

    The gates are in the order input, forget, candidate, output. The keys are "weight_ih_l0", "weight_hh_l0",
    "bias_ih_l0" and "bias_hh_l0", where `level` is the number (None for an LSTMCell's keys), with "_reverse" added for
    the second direction. A `bias` that is given replaces both biases. `activation` replaces both uses of tanh.

    - `cifg` leaves the input gate out of all weights, and uses one minus the forget gate.
    - `peepholes` ("weight_ch_l0") show the cell to the input, forget and output gates, with `units` values each.
    - `projection` is a width to which `projection_weights` ("weight_hr_l0") and perhaps `projection_bias`
      ("bias_hr_l0") bring the hidden state.
    - `cell_clip` and `projection_clip` keep the cell and the projected state that close to zero. 0 is no limit.
    """

    _: KW_ONLY
    cell: JoinOperand | None = None
    cifg: bool = False
    peepholes: Weight = False
    projection: int | None = None
    projection_weights: Weight = None
    projection_bias: Weight = False
    cell_clip: float = 0
    projection_clip: float = 0

    def apply(self, stream: Stream, name: str) -> None:
        limits = checks.number("cell_clip", self.cell_clip), checks.number("projection_clip", self.projection_clip)
        activations = SIGMOID, self._activation, self._activation
        node = LSTM(self.direction, self.cifg, *(n or math.inf for n in limits), activations=activations, name=name)
        bias = derive(np.add, *self._biases(stream, node))
        width = self.units if self.projection is None else checks.integer("projection", self.projection, minimum=1)
        sources = {"peepholes": ("weight_ch", self.peepholes), "projection_bias": ("bias_hr", self.projection_bias)}
        if self.projection:
            sources["projection"] = "weight_hr", True if self.projection_weights is None else self.projection_weights
        elif self.projection_weights is not None:
            raise GraphError("projection_weights need the width that they lead to, as `projection`")
        shapes = node.parameter_shapes(self.units, width)
        parameters = {
            role: self._read(stream, node, key, given, shapes[role])
            for role, (key, given) in sources.items()
            if given is not None and given is not False
        }
        self._add(stream, node, bias, width, parameters, hidden=self.hidden, cell=self.cell)


@dataclass(frozen=True, eq=False)
class GRULayer(_RecurrentLayer):
    """A gated recurrent unit, with gates in the order reset, update, candidate. The rest is as `LSTMLayer`."""

    def apply(self, stream: Stream, name: str) -> None:
        node = GRU(self.direction, activations=(SIGMOID, self._activation), name=name)
        biases = self._biases(stream, node)
        parameters = {"candidate_bias": derive(_last_third, biases[1])}
        self._add(stream, node, derive(_outside_reset, *biases), self.units, parameters, hidden=self.hidden)


def _last_third(bias: Array) -> Array:
    return np.split(bias, 3, 1)[2]


def _outside_reset(bias: Array, recurrent_bias: Array) -> Array:
    return np.asarray(bias + np.where(np.arange(bias.shape[1]) < bias.shape[1] // 3 * 2, recurrent_bias, 0))


@dataclass(frozen=True, eq=False)
class RNNLayer(_RecurrentLayer):
    """The next state is `activation` of the input's and the state's products. See `LSTMLayer` for the rest."""

    def apply(self, stream: Stream, name: str) -> None:
        node = RNN(self.direction, activations=(self._activation,), name=name)
        self._add(stream, node, derive(np.add, *self._biases(stream, node)), self.units, {}, hidden=self.hidden)
