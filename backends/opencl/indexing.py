"""Gathers and the search for keys."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial

from graphdsl.nodes import Node, Tensor, TensorInfo
from graphdsl.nodes.debugging import Print
from graphdsl.nodes.gather import Gather, GatherElements, GatherND
from graphdsl.nodes.hashtable import SearchKeys
from graphdsl.nodes.movement import element_of

from ..indexing import Indexed, picked_order, require_wide
from ..printing import PrintFunction
from ..views import Order, View, coalesce
from .elementwise import Strip, strip_build
from .items import as_bits, c_type, following
from .kernel import FUNCTIONS, Kernel, KernelFunction, bad_data_flag
from .limits import Limits
from .source import WIDEST_RUN, Argument, read_files

FUNCTIONS.register(Print)(PrintFunction)


def _kernel(
    limits: Limits, entry: str, own: Mapping[str, object], inputs: Sequence[Argument], y: Argument, lanes: int = 1
) -> Kernel:
    definitions = {entry.upper(): True, "ELEMENTS": y.view.size, **own}
    variants = [Strip(lanes, size) for size in limits.group_sizes(256, 128, 64)]
    build = partial(strip_build, entry, y.view.size)
    return Kernel("indexing", definitions, inputs, y, variants, build, read_files("items"))


@FUNCTIONS.register(Gather, GatherElements, GatherND)
class GatherFunction(KernelFunction):
    bad_data = "an index is out of range"

    def __init__(self, node: Node, inputs: Sequence[Tensor], outputs: Sequence[Tensor], device: Limits) -> None:
        super().__init__(node, inputs, outputs, device)
        require_wide(inputs[1])

    def output_order(self, port: int, inputs: Sequence[View], wanted: View | None) -> Order:
        return wanted.order if wanted else picked_order(self.node, *inputs)

    def kernel(self, inputs: Sequence[View], output: View) -> Kernel:
        indexed, fill = Indexed.of(self.node, *inputs), self.node.fill
        views = {"data": indexed.data, "indices": indexed.indices, "y": output}
        data, indices, y = (Argument(name, view, [output.order]) for name, view in views.items())
        element = element_of(TensorInfo((), output.dtype, self.outputs[0].info.quantization), fill or 0)
        bits = element.view(f"u{element.itemsize}")
        own = {
            **as_bits(data, y),
            **following(indexed, self.node.from_end),
            "FILL": f"{bits}ul" if data.view.dtype == output.dtype else float(element),
            "REFUSES": fill is None,
        }
        arguments = [data, indices, *[bad_data_flag()] * (fill is None)]
        return _kernel(self.device, "gather", own, arguments, y, _lanes_of_one_index(indexed, data, y))


def _lanes_of_one_index(indexed: Indexed, data: Argument, y: Argument) -> int:
    """How many results can move as a vector, since they are adjacent and aligned wherever their one index leads."""
    sizes, (index_strides,) = coalesce([indexed.indices], y.coordinates[0])
    if data.view.dtype != y.view.dtype or not sizes or index_strides[-1]:
        return 1
    return math.gcd(min(WIDEST_RUN, 16 // y.view.dtype.itemsize), sizes[-1], data.run, y.run, *indexed.strides)


@FUNCTIONS.register(SearchKeys)
class SearchFunction(KernelFunction):
    def kernel(self, inputs: Sequence[View], found: View, hits: View) -> Kernel:
        lookups, keys, rows = inputs
        table = [Argument("keys", keys, [[0]]), Argument("rows", rows, [[0]])]
        views = {"lookups": lookups, "hits": hits, "found": found}
        *others, y = (Argument(name, view, [found.order]) for name, view in views.items())
        own = {"ITEM": c_type(keys.dtype), "KEYS": keys.size}
        return _kernel(self.device, "search", own, [*table, *others], y)
