"""An operator that graphdsl lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphdsl.backends import HostFunction
from graphdsl.backends.cpu import functions
from graphdsl.nodes import Array, Node, TensorInfo, checks
from graphdsl.nodes.tensor_info import require_floats


@dataclass(frozen=True)
class CumulativeSum(Node):
    """The running total along `axis`. These two methods are enough for it to run on every target."""

    axis: int = -1

    def infer(self, x: TensorInfo) -> TensorInfo:
        require_floats(x)
        checks.axis(self.axis, x.rank)
        return x

    def reference(self, x: Array) -> Array:
        return np.cumsum(x.astype(np.float64), self.axis)


@functions.register(CumulativeSum)
class DirectCumulativeSum(HostFunction):
    """Reads and writes the network's own memory, which spares the reference's checks and a copy."""

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        outputs[0][...] = np.cumsum(inputs[0], self.node.axis, np.float64)
