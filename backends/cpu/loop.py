"""Runs a Loop's body as a plan of its own."""

from collections.abc import Sequence

from graphdsl.nodes import Array, Node, Tensor
from graphdsl.nodes.loop import Loop

from ..function import HostFunction, require
from ..planner import plan
from ..views import View
from .device import Device
from .executable import CpuExecutable
from .image_rows import is_dense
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
        return is_dense(view, range(index < self.node.scanned, len(view.shape)))

    def writes(self, view: View) -> bool:
        return is_dense(view, range(len(view.shape)))

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.node.run(self._turn, inputs, outputs)
