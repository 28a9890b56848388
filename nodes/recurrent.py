"""Recurrent operators: LSTM, GRU and the plain RNN.

In the shapes here, T counts steps, N sequences, D directions, G gates and U units. O is the width of the hidden
state, which is U unless it is projected.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar, TypeVar

import numpy as np

from . import checks
from .activations import activation
from .composite import Parts
from .convolution import FullyConnected
from .derived import derive
from .errors import GraphError
from .gather import Gather
from .graph import Graph
from .loop import add_loop
from .movement import Concat, Slice, Stack, filled, reshape
from .node import Node, Tensor
from .program import Program, apply
from .symbol import Symbol, Value, pieces, through
from .tensor_info import Array, Shape, TensorInfo, require_floats, require_shape

T = TypeVar("T")

DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
"""For each pass over the sequence, whether it starts from the end."""

BAD_LENGTH = "a sequence's length is out of range"

SIGMOID, TANH = activation("sigmoid"), activation("tanh")
_TRUTH = TensorInfo((), bool)


@dataclass(frozen=True, eq=False)
class Recurrent(Node):
    """The base of the recurrent operators.

    The inputs are x (T, N, inputs), weights (D, G * U, inputs), a bias (D, G * U), recurrent weights (D, G * U, O),
    and then those that `optional` names. Each of `states` may be given as (D, N, width) or (D, 1, width), and is
    otherwise zero. With "lengths" (N), a sequence ends early: its later outputs are zero and its state stays.
    The outputs are the hidden state after every step (T, N, D * O), and the last value of each of `states`.
    """

    direction: str = "forward"
    _: KW_ONLY
    activations: Sequence[Program] = ()
    optional: Sequence[str] = ()

    states: ClassVar[Sequence[str]] = ("hidden",)
    usual_activations: ClassVar[Sequence[Program]]

    @property
    def gates(self) -> int:
        raise NotImplementedError

    @property
    def stages(self) -> int:
        """How many products a step takes one after the other."""
        return 1

    def parameter_shapes(self, units: int, width: int) -> dict[str, Shape]:
        """The further weights that `optional` may name, for one direction."""
        return {}

    def step(self, x: Value, weights: Mapping[str, Value], *states: Value) -> Sequence[Value]:
        """The next states, given the input's share of the gates."""
        raise NotImplementedError

    def named(self, inputs: Sequence[T]) -> dict[str, T]:
        """The inputs from the recurrent weights on."""
        return dict(zip(("recurrent", *self.optional), inputs, strict=True))

    def specialise(self, *inputs: TensorInfo) -> Recurrent:
        checks.choice("direction", self.direction, DIRECTIONS)
        for name in self.optional:
            checks.choice("an optional input", name, [*self.states, "lengths", *self.parameter_shapes(0, 0)])
        if len(inputs) != 4 + len(set(self.optional)):
            raise GraphError(f"expected four inputs and {self.optional}, got {len(inputs)}")
        activations, count = self.activations or self.usual_activations, len(self.usual_activations)
        if len(activations) != count or not all(isinstance(f, Program) and f.arity == 1 for f in activations):
            raise GraphError(f"expected {count} activations, each a Program of one operand, got {activations}")
        return self.updated(activations=activations)

    def infer(self, x: TensorInfo, weights: TensorInfo, bias: TensorInfo, *others: TensorInfo) -> list[TensorInfo]:
        if x.rank != 3 or weights.rank != 3:
            raise GraphError(f"expected x and weights of rank 3, got {x.shape} and {weights.shape}")
        require_floats(x, weights, bias)
        rows = len(DIRECTIONS[self.direction]), weights.shape[1] // self.gates * self.gates
        require_shape("weights", weights, (*rows, x.shape[2]))
        require_shape("bias", bias, rows)
        return self.infer_steps(x.with_shape((*x.shape[:2], *rows)), self.named(others))

    def infer_steps(self, gates: TensorInfo, given: Mapping[str, TensorInfo]) -> list[TensorInfo]:
        require_floats(gates, *(info for name, info in given.items() if name != "lengths"))
        steps, batch, directions, rows = gates.shape
        units = rows // self.gates
        width = given["projection"].shape[1] if "projection" in given and given["projection"].rank > 1 else units
        for name, shape in {"recurrent": (rows, width), **self.parameter_shapes(units, width)}.items():
            require_shape(f"the {name} weights", given.get(name), (directions, *shape))
        states = [gates.with_shape((directions, batch, size)) for size in (width, units)[: len(self.states)]]
        for name, state in zip(self.states, states, strict=True):
            if name in given and given[name].shape != (directions, 1, state.shape[2]):
                require_shape(f"the {name} state", given[name], state.shape)
        if (lengths := given.get("lengths")) and lengths != TensorInfo((batch,), np.int32):
            raise GraphError(f"lengths must be an int32[{batch}], got {lengths}")
        return [gates.with_shape((steps, batch, directions * width)), *states]

    def reference(self, x: Array, weights: Array, bias: Array, *others: Array) -> list[Array]:
        return self.run_steps(np.tensordot(x.astype(np.float64), weights, (2, 2)) + bias, self.named(others))

    def run_steps(self, gates: Array, given: Mapping[str, Array]) -> list[Array]:
        steps, batch, directions, rows = gates.shape
        lengths = given.get("lengths", np.full(batch, steps))
        if ((lengths < 0) | (lengths > steps)).any():
            raise GraphError(f"{self}: {BAD_LENGTH}")
        widths = given["recurrent"].shape[2], rows // self.gates
        states = [np.zeros((directions, batch, widths[i])) + given.get(name, 0) for i, name in enumerate(self.states)]
        y = np.zeros((steps, batch, directions, widths[0]))
        for d, backwards in enumerate(DIRECTIONS[self.direction]):
            weights = {name: array[d].astype(np.float64) for name, array in given.items() if name != "lengths"}
            for t in range(steps)[:: -1 if backwards else 1]:
                running = t < lengths
                following = self.step(gates[t, :, d], weights, *(state[d] for state in states))
                for state, new in zip(states, following, strict=True):
                    state[d, running] = new[running]
                y[t, running, d] = following[0][running]
        return [y.reshape(steps, batch, directions * widths[0]), *states]

    def expand(self, graph: Graph, x: Tensor, weights: Tensor, bias: Tensor, *others: Tensor) -> Sequence[Tensor]:
        """The input's share of the gates is one product over all steps."""
        matrix, shifts = reshape(graph, weights, (bias.info.size, x.shape[2])), reshape(graph, bias, (bias.info.size,))
        gates = reshape(graph, graph.add(FullyConnected(name=self.name), x, matrix, shifts), x.shape[:2] + bias.shape)
        return graph.add_all(Recurrence(self, name=self.name), gates, *others)


@dataclass(frozen=True, eq=False)
class Recurrence(Node):
    """The serial part of `cell`. In place of its first three inputs it takes their product, (T, N, D, G * U)."""

    cell: Recurrent

    def infer(self, gates: TensorInfo, *others: TensorInfo) -> list[TensorInfo]:
        return self.cell.infer_steps(gates, self.cell.named(others))

    def reference(self, gates: Array, *others: Array) -> list[Array]:
        return self.cell.run_steps(gates.astype(np.float64), self.cell.named(others))

    def expand(self, graph: Graph, gates: Tensor, *others: Tensor) -> list[Tensor]:
        """A loop for each direction."""
        parts, given = Parts(graph, self.name), self.cell.named(others)
        (steps, batch, *_), (_, *states) = gates.shape, self.infer(*(x.info for x in (gates, *others)))
        for name, info in zip(self.cell.states, states, strict=True):
            given[name] = parts.broadcast(given[name], *info.shape) if name in given else filled(graph, info, 0)
        if lengths := given.pop("lengths", None):
            checked = Gather(from_end=False, name=f"{self.name} lengths".strip())
            lengths = graph.add(checked, parts.constant(np.arange(steps + 1), np.int32), lengths)
        else:
            lengths = parts.constant(np.full(batch, steps), np.int32)
        times = parts.constant(np.arange(steps).reshape(steps, 1, 1), np.int32)
        running = parts.compute(partial(apply, "less"), times, parts.reshape(lengths, batch, 1), like=_TRUTH)
        passes = []
        for index, shares in enumerate(parts.unstack(gates, 2)):
            own = {name: _of_direction(parts, tensor, index) for name, tensor in given.items()}
            order = Slice([None], [None], steps=[-1 if DIRECTIONS[self.cell.direction][index] else 1])
            first = [own.pop(name) for name in self.cell.states]
            scanned = [parts.add(order, x) for x in (shares, running)]
            *last, y = add_loop(parts, partial(self._turn, list(own)), scanned, first, list(own.values()))
            passes.append([parts.add(order, y), *last])
        ys, *lasts = zip(*passes, strict=True)
        return [parts.add(Concat(2), *ys), *(parts.add(Stack(), *each) for each in lasts)]

    def _turn(self, names: Sequence[str], parts: Parts, shares: Tensor, running: Tensor, *rest: Tensor) -> list[Tensor]:
        symbols, count = [Symbol(parts, tensor) for tensor in rest], len(self.cell.states)
        weights = dict(zip(names, symbols[count:], strict=True))
        following = [each.tensor for each in self.cell.step(Symbol(parts, shares), weights, *symbols[:count])]
        pairs = [*zip(following, rest, strict=False), (following[0], parts.constant(0, shares.dtype))]
        return [parts.compute(partial(apply, "select"), running, *pair, like=shares.info) for pair in pairs]


def _of_direction(parts: Parts, tensor: Tensor, index: int) -> Tensor:
    """Constant weights stay constant, so that the body can pack them."""
    if tensor.value is None:
        return parts.unstack(tensor, 0)[index]
    return parts.graph.add(derive(np.take, tensor, index, 0))


@dataclass(frozen=True, eq=False)
class RNN(Recurrent):
    """The next state is the one activation, by default tanh, of a single gate."""

    usual_activations = (TANH,)

    @property
    def gates(self) -> int:
        return 1

    def step(self, x: Value, weights: Mapping[str, Value], *states: Value) -> Sequence[Value]:
        return [through(self.activations[0], x + states[0] @ weights["recurrent"].mT)]


@dataclass(frozen=True, eq=False)
class GRU(Recurrent):
    """A gated recurrent unit, with gates in the order reset, update, candidate.

    The activations are those of the first two and of the candidate. The reset gate scales the candidate's recurrent
    product together with "candidate_bias" (D, U), as in PyTorch, or with `reset_first` the state that enters it.
    """

    reset_first: bool = False

    usual_activations = SIGMOID, TANH

    @property
    def gates(self) -> int:
        return 3

    @property
    def stages(self) -> int:
        return 1 + self.reset_first

    def parameter_shapes(self, units: int, width: int) -> dict[str, Shape]:
        return {"candidate_bias": (units,)}

    def step(self, x: Value, weights: Mapping[str, Value], *states: Value) -> Sequence[Value]:
        (hidden,), (gate, squash), bias = states, self.activations, weights.get("candidate_bias", 0)
        shares, matrices = pieces(x, 3), pieces(weights["recurrent"].mT, 3)
        reset, update = (through(gate, shares[i] + hidden @ matrices[i]) for i in range(2))
        recalled = (reset * hidden) @ matrices[2] + bias if self.reset_first else reset * (hidden @ matrices[2] + bias)
        return [(1 - update) * through(squash, shares[2] + recalled) + update * hidden]


@dataclass(frozen=True, eq=False)
class LSTM(Recurrent):
    """Long short-term memory, with gates in the order input, forget, candidate, output.

    The activations are those of the gates, of the candidate, and of the cell on its way out. With `cifg` there is no
    input gate: one minus the forget gate stands in. "peepholes" (D, (G - 1) * U) show the cell to all but the
    candidate. "projection" (D, O, U) and "projection_bias" (D, O) make the hidden state. The cell is kept within
    `cell_clip` of zero, and a projected state within `projection_clip`.
    """

    cifg: bool = False
    cell_clip: float = math.inf
    projection_clip: float = math.inf

    states = "hidden", "cell"
    usual_activations = SIGMOID, TANH, TANH

    @property
    def gates(self) -> int:
        return 3 if self.cifg else 4

    @property
    def stages(self) -> int:
        return 1 + ("projection" in self.optional)

    def parameter_shapes(self, units: int, width: int) -> dict[str, Shape]:
        return {"peepholes": ((self.gates - 1) * units,), "projection": (width, units), "projection_bias": (width,)}

    def specialise(self, *inputs: TensorInfo) -> Recurrent:
        for what, limit in ("cell_clip", self.cell_clip), ("projection_clip", self.projection_clip):
            if not checks.number(what, limit) > 0:
                raise GraphError(f"{what} must be positive, got {limit}")
        if "projection" not in self.optional and (
            "projection_bias" in self.optional or self.projection_clip < math.inf
        ):
            raise GraphError("projection_bias and projection_clip need a projection")
        return super().specialise(*inputs)

    def step(self, x: Value, weights: Mapping[str, Value], *states: Value) -> Sequence[Value]:
        (hidden, cell), (gate, squash, squash_cell) = states, self.activations
        *entering, candidate, output = pieces(x + hidden @ weights["recurrent"].mT, self.gates)
        peepholes = pieces(weights["peepholes"], self.gates - 1) if "peepholes" in weights else None
        opened = [through(gate, sums + peepholes[i] * cell if peepholes else sums) for i, sums in enumerate(entering)]
        cell = opened[-1] * cell + (1 - opened[0] if self.cifg else opened[0]) * through(squash, candidate)
        cell = cell.clip(-self.cell_clip, self.cell_clip)
        hidden = through(gate, output + peepholes[-1] * cell if peepholes else output) * through(squash_cell, cell)
        if "projection" in weights:
            hidden = hidden @ weights["projection"].mT + weights.get("projection_bias", 0)
        return hidden.clip(-self.projection_clip, self.projection_clip), cell
