"""The floor: the least time in which a machine could do a graph's convolutions, counting nothing else."""

import math
from dataclasses import dataclass, replace

from graphdsl.nodes import Convolution, FullyConnected, Graph, Shape, specialise

_WINOGRAD_TILES = (2, 4, 6)


@dataclass(frozen=True)
class Machine:
    flops: float
    """The FMA peak of all the cores in use, in operations per second."""
    bandwidth: float
    """In bytes per second."""
    cache: float
    """The bytes of weights that stay in cache from one call to the next. A model within that streams none."""

    def seconds(self, weights: float, uses: float) -> float:
        """To multiply and add each weight `uses` times, or to stream the weights if that takes longer."""
        return max(2 * weights * uses / self.flops, 4 * weights / self.bandwidth)


def floor_seconds(graph: Graph, machine: Machine) -> float:
    graph = specialise(graph)
    layers = {node: graph.inputs(node)[1].shape for node in graph if isinstance(node, Convolution | FullyConnected)}
    if 4 * sum(map(math.prod, layers.values())) <= machine.cache:
        machine = replace(machine, bandwidth=math.inf)
    return sum(_layer_seconds(node, weights, graph.outputs(node)[0].shape, machine) for node, weights in layers.items())


def _layer_seconds(node: Convolution | FullyConnected, weights: Shape, output: Shape, machine: Machine) -> float:
    """The best of the direct sum and each Winograd tile, whose transforms are free but whose weights are larger."""
    options = [machine.seconds(math.prod(weights), uses=math.prod(output) / weights[0])]
    if isinstance(node, Convolution) and weights[2:] == (3, 3) and node.stride == node.dilation == (1, 1):
        batch, _, height, width = output
        for tile in _WINOGRAD_TILES if weights[1] > 1 else ():
            tiles = batch * math.ceil(height / tile) * math.ceil(width / tile)
            options.append(machine.seconds(weights[0] * weights[1] * (tile + 2) ** 2, uses=tiles))
    return min(options)
