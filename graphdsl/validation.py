"""What a target can run of a graph whose sizes are still free."""

from __future__ import annotations

from functools import partial

from graphdsl.backends import Backend, Support
from graphdsl.backends.executable import graph_of
from graphdsl.nodes import Constant, Graph, Input, Output
from graphdsl.nodes.fixed_size import FixedSize
from graphdsl.nodes.node import Deferred
from graphdsl.nodes.outline import at_trial_sizes


def support_in_outline(graph: Graph, backend: Backend) -> list[Support]:
    """Asks about each node alone, at a size that suits it."""
    verdicts = []
    for node in graph.in_order():
        if isinstance(node, Deferred):
            verdicts.append(Support(node, True, "becomes nodes once sizes are known"))
        elif isinstance(node, Constant | FixedSize | Input | Output):
            verdicts.append(Support(node))
        else:
            inputs = graph.inputs(node)
            alone = next(at_trial_sizes(partial(graph_of, node, inputs), [tensor.info for tensor in inputs]))
            reasons = [verdict.reason for verdict in backend.support(alone) if not verdict]
            verdicts.append(Support(node, not reasons, "; ".join(reasons)))
    return verdicts
