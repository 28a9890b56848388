"""A small graph that runs over and over, for the serial operators that have no kernel of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from .composite import Parts
from .evaluation import evaluate
from .graph import Graph
from .movement import filled
from .node import Input, Node, Output, Tensor
from .tensor_info import Array, TensorInfo


@dataclass(frozen=True, eq=False)
class Loop(Node):
    """Runs `body` on each slice along the first axis of the `scanned` first inputs.

    The next `carried` inputs are states, and any others stay as they are. The body gives the next states and then
    its results. The outputs are the last states, and the results of all turns along a new first axis.
    """

    body: Graph = field(repr=False)
    scanned: int
    carried: int

    def infer(self, first: TensorInfo, *others: TensorInfo) -> list[TensorInfo]:
        infos = [tensor.info for tensor in self.body.output_tensors.values()]
        return [*infos[: self.carried], *(y.with_shape((first.shape[0], *y.shape)) for y in infos[self.carried :])]

    def reference(self, *inputs: Array) -> list[Array]:
        def turn(arrays: Sequence[Array], targets: Sequence[Array]) -> None:
            results = evaluate(self.body, dict(zip(self.body.input_tensors, arrays, strict=True)))
            for target, result in zip(targets, results.values(), strict=True):
                target[...] = result

        outputs = [np.empty(y.shape, y.dtype) for y in self.infer(TensorInfo(inputs[0].shape))]
        self.run(turn, inputs, outputs)
        return outputs

    def run(
        self,
        turn: Callable[[Sequence[Array], Sequence[Array]], object],
        inputs: Sequence[Array],
        outputs: Sequence[Array],
    ) -> None:
        """`turn(inputs, outputs)` runs the body. Two sets of states alternate, so that the last are the outputs."""
        scanned, rest = inputs[: self.scanned], inputs[self.scanned :]
        states, fixed = rest[: self.carried], rest[self.carried :]
        last, stacked = outputs[: self.carried], outputs[self.carried :]
        places, count = (last, [np.empty(y.shape, y.dtype) for y in last]), len(scanned[0])
        for index in range(count):
            following = places[(count - 1 - index) % 2]
            turn(
                [*(x[index, ...] for x in scanned), *states, *fixed],
                [*following, *(y[index, ...] for y in stacked)],
            )
            states = following


def add_loop(
    parts: Parts,
    turn: Callable[..., Sequence[Tensor]],
    scanned: Sequence[Tensor],
    states: Sequence[Tensor],
    fixed: Sequence[Tensor] = (),
) -> Sequence[Tensor]:
    """The outputs of a Loop. `turn` takes the body's Parts and its tensors, and returns its outputs."""
    body = Graph(specialised=True)

    def taken(info: TensorInfo) -> Tensor:
        return body.add(Input.like(info, str(len(body))))

    tensors = [taken(x.info.with_shape(x.shape[1:])) for x in scanned] + [taken(x.info) for x in states]
    tensors += [taken(x.info) if x.value is None else body.add(x.node) for x in fixed]
    for port, result in enumerate(turn(Parts(body, parts.name), *tensors)):
        body.add_all(Output(name=str(port)), result)
    loop = Loop(body, len(scanned), len(states))
    if not scanned[0].shape[0]:
        return [*states, *(filled(parts.graph, info, 0) for info in loop.infer(scanned[0].info)[len(states) :])]
    return parts.add_all(loop, *scanned, *states, *(x for x in fixed if x.value is None))
