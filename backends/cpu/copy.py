"""The strided copy."""

from collections.abc import Sequence

from graphdsl.cython_kernels.arguments import Movement
from graphdsl.nodes import Copy

from ..views import View
from .kernel_function import KernelFunction, Launch, Linker, functions
from .spaces import Loops

_CYCLES_PER_VECTOR = {Movement.RUNS: 3, Movement.INTERLEAVE: 4, Movement.TRANSPOSE: 8}


@functions.register(Copy)
class CopyFunction(KernelFunction):
    any_type = True

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        loops = Loops.over([output, inputs[0]], output.order)
        to, of = loops.strides
        item_size, movement, gap = output.dtype.itemsize, Movement.ELEMENTS, 0
        if to[-1] == of[-1] == 1:
            movement = Movement.RUNS
        elif to[-1] == 1 and 1 in of and item_size == 4:
            loops.move_to_rows(of.index(1))
            movement = Movement.TRANSPOSE
            if loops.sizes[-1] == to[-2] == 2 and len(to) > 2:
                movement, gap = Movement.INTERLEAVE, of[-1]
                loops.drop(-1)
        cycles = output.size * _CYCLES_PER_VECTOR.get(movement, self.device.lanes) / self.device.lanes
        blocks, units = loops.cut(self.device, cycles)
        fields = {
            "space": loops.space,
            "blocks": blocks,
            "source": linker.operand(inputs[0], of),
            "output": linker.operand(output, to),
            "movement": movement,
            "item_size": item_size,
            "gap": gap,
        }
        return Launch("copy", fields, units, cycles)
