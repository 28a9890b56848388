"""The serial part of the recurrent operators."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from graphdsl.cython_kernels.runner import LANE_OVERHEAD, Slot
from graphdsl.nodes import FLOAT32, Array, Tensor, derive
from graphdsl.nodes.recurrent import BAD_LENGTH, DIRECTIONS, Recurrence
from graphdsl.nodes.sizes import ceil_div, even_part, round_up

from ..function import require
from ..views import Order, View, row_major
from .device import Device
from .kernel_function import Fields, KernelFunction, Launch, Linker, dense_array, functions, per_loop
from .memory import CACHE_LINE, address
from .programs import compile_program, require_short
from .spaces import space

_MOST_SEQUENCES = 48
# Threads that share a step wait for each other and swap their states, which costs about this much.
_SHARED_STEP_CYCLES = 4000
_CACHED_WEIGHT_BYTES = 768 << 10


@functions.register(Recurrence)
class RecurrenceFunction(KernelFunction):
    checks_types = True
    bad_data = BAD_LENGTH

    def check(self) -> None:
        require(self.inputs[0].dtype == FLOAT32, f"no kernel computes this in {self.inputs[0].dtype}")
        for program in self.node.cell.activations:
            require_short(program)

    def reads(self, index: int, view: View) -> bool:
        return len(view.shape) == 1 or view.is_contiguous(-1)

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        """Sequences that came batch first leave that way."""
        return (1, 0, 2) if port == 0 and wanted and wanted.follows((1, 0, 2)) else row_major(3)

    def writes(self, view: View) -> bool:
        return view.is_contiguous(-1)

    def _sharing(self, width: int) -> tuple[int, int, float]:
        """How many sequences a unit takes, into how many parts its columns are cut, and the cycles of one step."""
        (_, sequences, directions, _), threads = self.inputs[0].shape, self.device.threads
        given = self.node.cell.named(self.inputs[1:])
        weights = sum(given[name].info.size for name in ("recurrent", "projection") if name in given) // directions

        def cycles(rows: int, parts: int) -> float:
            loading = 1 if 4 * weights / parts <= _CACHED_WEIGHT_BYTES else 3
            return 1000 + weights / parts / self.device.lanes * max(rows / 2, loading)

        def time(rows: int, parts: int) -> float:
            units = directions * ceil_div(sequences, rows) * parts
            return ceil_div(units, threads) * cycles(rows, parts) + (parts > 1) * _SHARED_STEP_CYCLES

        fewest = ceil_div(sequences, _MOST_SEQUENCES)
        options = [
            (ceil_div(sequences, bands), parts)
            for parts in (1, min(ceil_div(threads, directions), ceil_div(self.outputs[-1].shape[2], width)))
            for bands in (fewest, round_up(fewest, ceil_div(threads, directions)))
        ]
        rows, parts = min(options, key=lambda option: time(*option))
        return rows, parts, cycles(rows, parts) * directions * ceil_div(sequences, rows) * parts

    def prepare(self, linker: Linker, inputs: Sequence[View], output: View, *last: View) -> Launch:
        cell, device, lanes = self.node.cell, self.device, self.device.lanes
        (steps, sequences, directions, _), width = inputs[0].shape, last[0].shape[2]
        views, tensors, units = cell.named(inputs[1:]), cell.named(self.inputs[1:]), inputs[0].shape[3] // cell.gates
        panel = lanes * even_part(ceil_div(units, lanes), max(device.tile_heights))
        band, parts, cycles = self._sharing(panel)

        step, sequence, direction, _ = inputs[0].strides
        gates = linker.operand(inputs[0], (step, direction, sequence, 1))
        repeated = gates | {"slot": 0, "planes": per_loop([]), "row": 0}
        zeros = repeated | {"offset": linker.table(np.zeros(max(units, width)))}

        def state(view: View | None) -> Fields:
            return linker.operand(view, view.strides) if view else zeros

        def vector(view: View | None) -> Fields:
            return linker.operand(view, (view.strides[0], 0, 1)) if view else zeros

        def weights(name: str, count: int) -> Fields:
            tensor: Tensor = tensors[name]
            fields = {"gates": count, "columns": tensor.shape[1] // count, "depth": tensor.shape[2]}
            if tensor.value is None:
                return fields | {"source": state(views[name]), "packed": 0}
            return fields | {"source": zeros, "packed": linker.constant(derive(_pack, device, tensor, count, panel))}

        widest, record = round_up(max(units, width), lanes), 2 * (round_up(width, lanes) + round_up(units, lanes))
        private = round_up(4 * widest * (band * cell.gates + panel), CACHE_LINE)
        # The first lane's scratch memory has room beyond what that lane uses itself.
        memory = {"slot": Slot.LANES_SLOT, "offset": LANE_OVERHEAD + private, "planes": per_loop([sequences * record])}
        lengths = repeated | {"offset": linker.table([steps], np.int32)}
        if "lengths" in views:
            lengths = linker.operand(views["lengths"], (*views["lengths"].strides, 1))
        programs = [compile_program(linker, lanes, f, space(sequences, widest), []) for f in cell.activations]
        fields = {
            "tiles": device.kernels["float_tiles"],
            "run_program": device.kernels["run_program"],
            "activations": (programs * 3)[:3],
            "kind": device.family("recurrence").Cell[type(cell).__name__],
            "stages": cell.stages,
            "steps": steps,
            "directions": directions,
            "backwards": (DIRECTIONS[cell.direction] * 2)[:2],
            "sequences": sequences,
            "band": band,
            "parts": parts,
            "panel_width": panel,
            "recurrent": (recurrent := weights("recurrent", cell.gates)),
            "projection": weights("projection", 1) if "projection" in views else recurrent,
            "gates": gates,
            "lengths": lengths,
            "first": [state(views.get("hidden")), state(views.get("cell"))],
            "last": [state(last[0]), state(last[-1])],
            "output": linker.operand(output, (output.strides[0], width, output.strides[1], 1)),
            "has_peepholes": "peepholes" in views,
            "peepholes": vector(views.get("peepholes")),
            "bias": vector(views.get("projection_bias") or views.get("candidate_bias")),
            "cell_clip": getattr(cell, "cell_clip", np.inf),
            "projection_clip": getattr(cell, "projection_clip", np.inf),
            "memory": gates | memory | {"row": record},
        }
        count, scratch = directions * ceil_div(sequences, band) * parts, private + 4 * directions * sequences * record
        phases, cycles = (steps * cell.stages + 2, cycles) if parts > 1 else (1, cycles * steps)
        return Launch("recurrence", fields, count, cycles, scratch, family="recurrence", phases=phases)


def _pack(device: Device, weights: Array, gates: int, width: int) -> Array:
    """The panels of each direction's gates."""
    matrices = dense_array(weights).reshape(len(weights) * gates, -1, weights.shape[2])
    count, columns, depth = matrices.shape
    packed = device.weights.take(count, round_up(columns, device.lanes), depth)
    for target, source in zip(packed, matrices, strict=True):
        for start in range(0, columns, width):
            device.pack_panel(address(target[start]), address(source[start]), min(width, columns - start), depth, 1)
    return packed
