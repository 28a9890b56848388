"""A seeded generator of small, awkward graphs."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from graphdsl.layers import InputLayer, LambdaLayer, OutputLayer
from graphdsl.nodes import Array, GraphError, QuantizationInfo, Tensor, checks, evaluate_node
from graphdsl.stream import Stream, SubStream
from graphdsl.weights import RandomWeights

from .inputs import random_array
from .random_blocks import BLOCKS, Dice

_CHANNELS = (1, 2, 3, 4, 6, 8, 12, 17, 32, 35)
_QUANTIZED = [("uint8", QuantizationInfo(0.05, 120)), ("uint8", QuantizationInfo(0.02))]
_TYPES = [("float32", None)] * 13 + [("int8", None), ("int32", None), *_QUANTIZED]
_LARGEST_TENSOR = 20_000
# A result far smaller than what it came from has lost its digits, and one far larger hides the faults of others.
_SMALLEST_PEAK, _LARGEST_PEAK = 0.2, 20


class RandomGraph(NamedTuple):
    """A stream, and inputs on which its answers are well enough conditioned to compare."""

    stream: Stream
    inputs: dict[str, Array]


def random_graph(seed: int, blocks: int = 8) -> RandomGraph:
    """A graph of up to `blocks` blocks, with branches, shared weights, tensors used twice and several outputs."""
    seed, blocks = checks.integer("seed", seed, minimum=0), checks.integer("blocks", blocks, minimum=1)
    builder = _Builder(seed)
    for _ in range(builder.dice.randint((blocks + 1) // 2, blocks)):
        builder.grow()
    return builder.finish()


class _Builder:
    """Computes each tensor as it goes, so that it can take back a block whose result is unfit to compare."""

    def __init__(self, seed: int) -> None:
        self.dice, self.stream = Dice(seed), Stream(f"random{seed}", RandomWeights(seed))
        self.values: dict[Tensor, Array] = {}
        dtype, quantization = self.dice.choice(_TYPES)
        shape = self.dice.choice((1, 1, 2)), self.dice.choice(_CHANNELS), *self.dice.choices(range(2, 12), k=2)
        for _ in range(self.dice.choice((1, 1, 2))):
            self.stream << InputLayer(shape, dtype, quantization=quantization)
            self.values[self.stream.tail] = random_array(self.dice.numpy, self.stream.tail.info)
            self.dice.points.append(SubStream(self.stream))

    def grow(self) -> None:
        points = self.dice.points
        for _ in range(20):
            start = points[-1] if self.dice.chance(0.75) else self.dice.choice(points)
            # A block that does not suit the tensor is refused, and a refused layer adds nothing.
            with suppress(GraphError):
                points += (SubStream(start) << LambdaLayer(partial(self._try_block, len(self.stream.graph)))).outputs()
                return

    def _try_block(self, count: int, stream: SubStream) -> Stream:
        graph = stream.graph
        stream << self.dice.choice(BLOCKS)(self.dice, stream)
        for node in graph.newest(len(graph) - count):
            inputs, outputs = graph.inputs(node), graph.outputs(node)
            if not all(0 < tensor.info.size <= _LARGEST_TENSOR for tensor in outputs):
                raise GraphError("the result is empty or too large")
            results = evaluate_node(node, [t.info for t in inputs], [self.values[t] for t in inputs])
            self.values.update(zip(outputs, results, strict=True))
            peaks = [np.abs(result).max() for result in results if inputs and result.dtype.kind == "f"]
            if not all(_SMALLEST_PEAK <= peak <= _LARGEST_PEAK for peak in peaks):
                raise GraphError("the result is out of range")
        return stream

    def finish(self) -> RandomGraph:
        graph = self.stream.graph
        inner = [tensor for node in graph if graph.pred[node] for tensor in graph.outputs(node)]
        unread = [graph.outputs(node)[0] for node in graph if not graph.succ[node]]
        for tensor in unread + self.dice.sample(inner, min(len(inner), self.dice.choice((0, 0, 1, 2)))):
            self.stream.move_to(tensor) << OutputLayer()
        return RandomGraph(self.stream, {name: self.values[tensor] for name, tensor in graph.input_tensors.items()})
