"""The OpenCL backend and its options."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphdsl.mutators.prologues import fuse_prologues
from graphdsl.mutators.quantized_epilogues import fuse_quantized_epilogues
from graphdsl.mutators.sibling_products import merge_sibling_products
from graphdsl.nodes import FLOAT32, Graph, GraphError, UnsupportedError, checks

from ..backend import Backend
from ..executable import Executable
from ..generator import Support
from ..planner import plan
from . import discovery
from .bottleneck import fuse_bottlenecks
from .convolution import takes_prologue
from .kernel import FUNCTIONS, HALF
from .limits import STYLES
from .tuner import Tuner
from .winograd import apply_winograd

_ALIGNMENT = 256


class OpenCLBackend(Backend):
    precisions = ("float32", "float16")
    runs_in_flight = 3  # one going up, one running, one coming down

    def __init__(
        self,
        target: str,
        *,
        threads: int | None = None,
        precision: str = "float32",
        device: object = None,
        style: str | None = None,
        tuner: Tuner | str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(target, threads=threads, precision=precision)
        checks.choice("style", style, STYLES)
        self.tuner = tuner if isinstance(tuner, Tuner) else Tuner(None)
        if tuner is not None and not isinstance(tuner, Tuner):
            self.tuner.load(tuner)
        chosen = discovery.choose_device(device)

        from .device import open_device

        self.device = open_device(chosen)
        self.queue = self.device.queue
        limits = self.device.limits
        self.limits = replace(limits, style=style or limits.style, half=precision == "float16")

    @classmethod
    def targets(cls) -> list[str]:
        return ["opencl"] if discovery.is_available() else []

    def support(self, graph: Graph) -> list[Support]:
        self._check_precision(graph)
        return FUNCTIONS.lower(graph, self.limits)[1]

    def compile(self, graph: Graph) -> Executable:
        from .executable import OpenCLExecutable

        discovery.refuse_forked_child()
        self._check_precision(graph)
        graph = graph.copy()
        fuse_quantized_epilogues(lambda node, inputs: bool(FUNCTIONS.find(node, inputs, self.limits)))(graph)
        merge_sibling_products(graph)
        for mutator in fuse_prologues(takes_prologue), fuse_bottlenecks(self.limits), apply_winograd(self.limits):
            mutator(graph)
        steps = plan(graph, FUNCTIONS, self.limits, _ALIGNMENT, {FLOAT32: HALF} if self.limits.half else {})
        with self.device.explaining_errors():
            return OpenCLExecutable(self.device, steps, self.tuner)

    def _check_precision(self, graph: Graph) -> None:
        """Quantised operators keep whole numbers in float32 tensors, which halves would round."""
        if self.limits.half and any(tensor.info.quantization for node in graph for tensor in graph.outputs(node)):
            raise UnsupportedError(
                "precision 'float16' would change the codes of this graph's quantised tensors; use 'float32'"
            )

    def as_input(self, value: Any) -> Any:
        return value if self._is_device_array(value) else super().as_input(value)

    def as_output(self, value: Any) -> Any:
        return value if self._is_device_array(value) else super().as_output(value)

    def _is_device_array(self, value: Any) -> bool:
        arrays = sys.modules.get("pyopencl.array")
        if found := bool(arrays and isinstance(value, arrays.Array)):
            self.device.check_array(value)
        return found

    def snapshot(self, array: Any) -> Any:
        from .device_arrays import snapshot

        discovery.refuse_forked_child()
        if not isinstance(array, np.ndarray):
            return snapshot(self.device, array)
        with self.device.explaining_errors():
            pinned = self.device.pinned_copy(array)
        return super().snapshot(array) if pinned is None else pinned

    def writes_directly(self, output: Any, inputs: Sequence[Any]) -> bool:
        return not isinstance(output, np.ndarray) or output.flags.c_contiguous

    def overlap(self, a: Any, b: Any) -> bool:
        from .device_arrays import overlap

        on_host = isinstance(a, np.ndarray), isinstance(b, np.ndarray)
        return super().overlap(a, b) if all(on_host) else not any(on_host) and overlap(a, b)

    def portable_options(self) -> dict[str, Any]:
        options = super().portable_options()
        if not isinstance(options.get("device"), int | str | None):
            raise GraphError("a network on a pyopencl device or queue cannot be pickled: name the device instead")
        return options | {"tuner": self.tuner.finished()}
