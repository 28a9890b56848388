"""Applies elementwise work to the output of the node before it, while that is still in registers or cache."""

from dataclasses import replace

from graphdsl.nodes import Convolution, Elementwise, FullyConnected, Fused, Graph, Node, Normalize, Tensor

from .formula import Formula
from .rewrite import Match, joined_name, require, rule


@rule(Convolution | FullyConnected | Normalize | Fused, Elementwise, any_input=True)
def fuse_epilogues(graph: Graph, producer: Match[Node], reader: Match[Elementwise]) -> Tensor:
    """Activations, residual sums and whatever else keeps the tensor's shape."""
    fused, main = Fused.of(producer.node), producer.output
    require(reader.output.shape == main.shape, "the result is broadcast to a larger shape")
    core_inputs, before, after = fused.split(producer.inputs)
    epilogue = Formula.of(reader)
    if fused.epilogue:
        epilogue = epilogue.inline(main, Formula(fused.epilogue, (main, *after)))
    epilogue = epilogue.simplified(main)
    epilogue.require_bounded()
    node = replace(fused, epilogue=epilogue.program, name=joined_name(producer, reader))
    return graph.add(node, *core_inputs, *before, *epilogue.operands[1:])
