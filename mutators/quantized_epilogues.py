"""Applies elementwise work to a quantised convolution's codes as they are made. Backends add this pass."""

from collections.abc import Callable, Sequence

from graphdsl.nodes import Convolution, Elementwise, Fused, Graph, Operand, Tensor

from .pipeline import Mutator
from .rewrite import Match, joined_name, require, rule


def fuse_quantized_epilogues(supports: Callable[[Fused, Sequence[Tensor]], bool]) -> Mutator:
    """The mutator that makes each fused node for which `supports(node, inputs)` holds. Both roundings stay."""

    @rule(Convolution, Elementwise, any_input=True, quantized=True)
    def fuse_quantized_epilogues(graph: Graph, core: Match[Convolution], reader: Match[Elementwise]) -> Tensor | None:
        if not (core.output.info.quantization and reader.output.info.quantization):
            return None
        alike = (reader.output.shape, reader.output.dtype) == (core.output.shape, core.output.dtype)
        require(alike, "it changes the shape or the type")
        operands = list(dict.fromkeys([core.output, *reader.inputs]))
        epilogue = reader.node.program.substitute([Operand(operands.index(tensor)) for tensor in reader.inputs])
        node = Fused(core.node, None, epilogue, reader.output.info.quantization, name=joined_name(core, reader))
        inputs = (*core.inputs, *operands[1:])
        require(epilogue.arity == len(operands) and supports(node, inputs), "the target has no function for it")
        return graph.add(node, *inputs)

    return fuse_quantized_epilogues
