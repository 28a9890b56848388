"""Elementwise programs on their own."""

from collections.abc import Sequence

from graphdsl.nodes import Elementwise

from ..views import View
from .kernel_function import KernelFunction, Launch, Linker, functions
from .programs import always_writing, compile_program, cycles_per_vector, require_short
from .spaces import Loops, is_contiguous_inside


@functions.register(Elementwise)
class ElementwiseFunction(KernelFunction):
    def check(self) -> None:
        require_short(self.node.program)
        self.overwrites = range(len(self.inputs))

    def writes(self, view: View) -> bool:
        return is_contiguous_inside(view)

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        views = [output, *(view.broadcast(output.shape) for view in inputs)]
        loops = Loops.over(views, output.order)
        target, source, *others = map(linker.operand, views, loops.strides)
        lanes, program = self.device.lanes, always_writing(self.node.program)
        cycles = output.size / lanes * (cycles_per_vector(program) + len(views))
        blocks, units = loops.cut(self.device, cycles)
        compiled = compile_program(linker, lanes, program, loops.space, others)
        return Launch(
            "elementwise", {"program": compiled, "blocks": blocks, "source": source, "output": target}, units, cycles
        )
