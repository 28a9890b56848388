"""The strided copy, which can also take each byte through a table."""

from collections.abc import Sequence

from graphdsl.cython_kernels.arguments import Movement
from graphdsl.nodes import Copy, Lookup, derive

from ..function import require
from ..views import View
from .kernel_function import KernelFunction, Launch, Linker, dense_array, functions
from .spaces import Loops

_CYCLES_PER_VECTOR = {Movement.RUNS: 3, Movement.INTERLEAVE: 4, Movement.TRANSPOSE: 8}


@functions.register(Copy, Lookup)
class CopyFunction(KernelFunction):
    checks_types = True

    def check(self) -> None:
        if isinstance(self.node, Lookup):
            table = self.inputs[1]
            require(table.value is not None and table.dtype.itemsize in (1, 4), "a table holds 8- or 32-bit constants")

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View) -> Launch:
        loops = Loops.over([output, inputs[0]], output.order)
        to, of = loops.strides
        item_size, movement, gap, table = output.dtype.itemsize, Movement.ELEMENTS, 0, 0
        if isinstance(self.node, Lookup):
            movement, table = Movement.LOOKUP, linker.constant(derive(dense_array, self.inputs[1]))
        elif to[-1] == of[-1] == 1:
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
            "table": table,
            "gap": gap,
        }
        return Launch("copy", fields, units, cycles)
