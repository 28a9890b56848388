"""Runs a Loop's body as a plan of its own."""

from collections.abc import Sequence

from graphdsl.nodes import Array, Node, Tensor
from graphdsl.nodes.loop import Loop

from ..function import HostFunction, require
from ..planner import plan
from ..views import View, row_major
from .device import Device
from .executable import CpuExecutable
from .kernel_function import functions
from .memory import CACHE_LINE


@functions.register(Loop)
class LoopFunction(HostFunction):
    """Python only counts the turns."""

    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Device) -> None:
        super().__init__(node, inputs, outputs, device)
        body = self.node.body.copy()
        refusals = [support.reason for support in functions.lower(body, device)[1] if not support]
        require(not refusals, "; ".join(refusals))
        self._turn = CpuExecutable(plan(body, functions, device, CACHE_LINE), device)

    def reads(self, index: int, view: View) -> bool:
        return _is_dense(view, first_axis=int(index < self.node.scanned))

    def writes(self, view: View) -> bool:
        return _is_dense(view)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.node.run(self._turn, inputs, outputs)


def _is_dense(view: View, first_axis: int = 0) -> bool:
    axes = [axis for axis in row_major(len(view.shape))[first_axis:] if view.shape[axis] > 1]
    return not axes or view.merged_stride(axes) == 1
