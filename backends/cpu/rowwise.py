"""Softmax and layer normalisation."""

from collections.abc import Sequence

from graphdsl.nodes import Normalize, Operand, Softmax

from ..views import Order, View
from .kernel_function import KernelFunction, Launch, Linker, functions
from .programs import compile_program, cycles_per_vector, require_short
from .spaces import Loops


@functions.register(Softmax, Normalize)
class RowwiseFunction(KernelFunction):
    """Needs the node's axis innermost in memory."""

    fuses = True
    overwrites = (0,)

    def check(self) -> None:
        self.require_no_prologue()
        require_short(self.fused.epilogue)

    def reads(self, index: int, view: View) -> bool:
        return index > 0 or view.is_contiguous(self.node.axis)

    def input_order(self, index: int, view: View) -> Order:
        return (*(axis for axis in view.order if axis != self.node.axis), self.node.axis)

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return self.input_order(0, inputs[0])

    def writes(self, view: View) -> bool:
        return view.is_contiguous(self.node.axis)

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        views = [output, *(view.broadcast(output.shape) for view in inputs)]
        loops = Loops.over(views, self.input_order(0, output)[:-1], [self.node.axis])
        target, source, *others = map(linker.operand, views, loops.strides)
        lanes, epilogue = self.device.lanes, self.fused.epilogue or Operand(0)
        cycles = output.size * ((8 + cycles_per_vector(epilogue)) / lanes + 100 / loops.sizes[-1])
        blocks, units = loops.cut(self.device, cycles, whole_rows=True)
        fields = {
            "epilogue": compile_program(linker, lanes, epilogue, loops.space, others),
            "blocks": blocks,
            "source": source,
            "output": target,
            "epsilon": getattr(self.node, "epsilon", 0),
        }
        return Launch(
            "softmax" if isinstance(self.node, Softmax) else "normalize", fields, units, cycles, struct="rowwise"
        )
