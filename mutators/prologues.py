"""Applies elementwise work as a convolution reads its input. Backends add this pass for what they can run."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from graphdsl.nodes import Convolution, Elementwise, Fused, Graph, Node, Tensor

from .formula import Formula
from .pipeline import Mutator
from .rewrite import Declined, Match, joined_name, require, rule


def fuse_prologues(supports: Callable[[Fused, Sequence[Tensor]], bool]) -> Mutator:
    """The mutator that makes each fused node for which `supports(node, inputs)` holds.

    A prologue comes before the convolution's padding, which stays zero.
    """

    @rule(Elementwise, Convolution | Fused)
    def fuse_prologues(graph: Graph, producer: Match[Elementwise], reader: Match[Node]) -> Tensor | None:
        fused = Fused.of(reader.node)
        if fused.prologue or not isinstance(fused.core, Convolution):
            return None
        require(producer.output not in reader.inputs[1:], "the convolution needs the result for another input too")
        whole = [tensor for tensor in producer.inputs if tensor.shape == producer.output.shape]
        if not whole:
            raise Declined("every operand is broadcast")
        prologue = Formula.of(producer).simplified(min(whole, key=lambda tensor: tensor.value is not None))
        prologue.require_bounded()
        (_, *parameters), _, after = fused.split(reader.inputs)
        node = replace(fused, prologue=prologue.program, name=joined_name(producer, reader))
        inputs = (prologue.operands[0], *parameters, *prologue.operands[1:], *after)
        require(supports(node, inputs), "the target has no function for it")
        return graph.add(node, *inputs)

    return fuse_prologues
