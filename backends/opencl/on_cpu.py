"""Steps that are serial by nature, which a device would only slow down."""

from collections.abc import Sequence

from graphdsl.nodes import Array, Node, Tensor
from graphdsl.nodes.loop import Loop

from ..cpu import CpuBackend
from ..executable import graph_of
from ..function import HostFunction, require
from .kernel import FUNCTIONS


@FUNCTIONS.register(Loop)
class OnCpu(HostFunction):
    """Runs its node on the CPU backend's kernels: `FUNCTIONS.register(MyNode)(OnCpu)`."""

    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: object) -> None:
        super().__init__(node, inputs, outputs, device)
        graph = graph_of(node, inputs)
        backend = CpuBackend("cpu")
        refusals = [support.reason for support in backend.support(graph.copy()) if not support]
        require(not refusals, "; ".join(refusals))
        self._executable = backend.compile(graph)

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        variables = [array for array, tensor in zip(inputs, self.inputs, strict=True) if tensor.value is None]
        for output, result in zip(outputs, self._executable(variables), strict=True):
            output[...] = result
