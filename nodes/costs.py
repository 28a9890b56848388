"""How much arithmetic a node is, for summaries, profiles and pacing a device."""

import math
from collections.abc import Sequence

from .convolution import Convolution, FullyConnected
from .elementwise import Elementwise, Fused
from .graph import Graph, infer
from .loop import Loop
from .matmul import MatMul
from .node import Constant, Input, Node, Output
from .program import Apply, Program
from .reduction import Pool
from .tensor_info import TensorInfo
from .transposed_convolution import TransposedConvolution


def flops(node: Node, inputs: Sequence[TensorInfo]) -> int:
    """Operations by the node's definition, whichever algorithm runs. A multiply-add is two, a function one."""
    node, outputs = infer(node, inputs)
    size = outputs[0].size if outputs else 0
    match node:
        case Input() | Output() | Constant() | Node(moves_data=True):
            return 0
        case Fused():
            own = node.split(inputs)[0]
            return flops(node.core, own) + own[0].size * _length(node.prologue) + size * _length(node.epilogue)
        case Elementwise():
            return size * _length(node.program)
        case Convolution() | FullyConnected():
            return 2 * size * math.prod(inputs[1].shape[1:])
        case TransposedConvolution():
            return 2 * inputs[0].size * math.prod(inputs[1].shape[1:])
        case MatMul():
            return 2 * size * inputs[0].shape[-1]
        case Pool():
            return size * math.prod(node.window(inputs[0].shape).kernel)
        case Loop():
            return inputs[0].shape[0] * _of_graph(node.body)
    graph = Graph(specialised=True)
    operands = [graph.add(Input.like(x)) for x in inputs]
    if node.expand(graph, *operands) is None:
        return max([size, *(x.size for x in inputs[:1])])
    return _of_graph(graph)


def _of_graph(graph: Graph) -> int:
    return sum(flops(part, [x.info for x in graph.inputs(part)]) for part in graph)


def _length(program: Program | None) -> int:
    return sum(isinstance(term, Apply) for term in program.terms) if program else 0
