"""Pointwise convolution with so few filters that whole vectors of them would be slow or half empty."""

from graphdsl.nodes import Array, Constant, Convolution, derive

from ..function import require
from .convolution import DirectFunction
from .device import Device
from .kernel_function import Fields, functions
from .panels import Panels
from .readings import Reading


@functions.register(Convolution)
class PairedFunction(DirectFunction):
    """Each filter takes two lanes, one for the even channels and one for the odd. The tile adds them up at the end."""

    def check(self) -> None:
        filters, channels, *kernel = self.inputs[1].shape
        require("paired_tiles" in self.device.kernels, "this instruction set has no paired tile")
        few = kernel == [1, 1] and self.node.groups == 1 and filters <= 24
        require(few and 16 <= channels <= 1024 and channels % 2 == 0, "it has enough filters, or unsuitable channels")
        super().check()
        self.longest_run = channels

    def narrow_fields(self) -> Fields:
        return super().narrow_fields() | {"multiply": self.device.kernels["paired_tiles"]}

    def packed_weights(self, reading: Reading) -> Constant:
        return derive(_pack, self.device, self.parameters[0])


def _pack(device: Device, weights: Array) -> Array:
    pairs = weights.reshape(len(weights), -1, 2).swapaxes(1, 2).reshape(2 * len(weights), -1, 1, 1)
    return Panels(device, 1, len(pairs), pairs.shape[1], merged=1, width=3 * device.lanes, tile=None).pack(pairs)
