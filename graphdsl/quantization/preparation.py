"""The float rewrites that come before quantising. None depends on a size, so dynamic axes stay dynamic."""

from __future__ import annotations

from dataclasses import replace

from graphdsl.mutators import Match, joined_name, require, rule
from graphdsl.mutators.batch_norm import fold_batch_norm, lower_batch_norm
from graphdsl.mutators.constants import fold_constants
from graphdsl.mutators.dead_nodes import remove_dead_nodes
from graphdsl.mutators.formula import Formula
from graphdsl.mutators.programs import simplify_programs
from graphdsl.mutators.scales import fold_scale_after
from graphdsl.nodes import BatchNormalization, Elementwise, Fused, Graph, MatMul, Tensor
from graphdsl.nodes.fixed_size import fix_sizes


def prepare(graph: Graph) -> None:
    """Every node that is merged here is one rounding less."""
    passes = (
        remove_dead_nodes, _unfuse, fold_constants, _lower_matmul, simplify_programs, fold_batch_norm,
        fold_scale_after, lower_batch_norm, _merge_functions,
    )  # fmt: skip
    _fix_normalized_channels(graph)
    while sum(mutator(graph) for mutator in passes):
        pass


def _fix_normalized_channels(graph: Graph) -> None:
    """Once lowered, a batch normalisation would broadcast one channel against its weights."""
    for node in graph.in_order():
        if isinstance(node, BatchNormalization):
            x = graph.inputs(node)[0]
            if (fixed := fix_sizes(graph, x, [1], node.name)) is not x:
                graph.replace(x, fixed, [(node, 0)])


@rule(Fused)
def _unfuse(graph: Graph, match: Match[Fused]) -> Tensor:
    fused, name = match.node, match.node.name
    (x, *parameters), before, after = fused.split(match.inputs)
    if fused.prologue:
        x = graph.add(Elementwise(fused.prologue, name=name), x, *before)
    y = graph.add(replace(fused.core, name=name), x, *parameters)
    return graph.add(Elementwise(fused.epilogue, name=name), y, *after) if fused.epilogue else y


@rule(MatMul)
def _lower_matmul(graph: Graph, match: Match[MatMul]) -> Tensor | None:
    return match.node.expand(graph, *match.inputs) if min(x.info.rank for x in match.inputs) > 1 else None


@rule(Elementwise, Elementwise, any_input=True)
def _merge_functions(graph: Graph, first: Match[Elementwise], second: Match[Elementwise]) -> Tensor:
    """Steps such as `x * sigmoid(x)` are together one function of one tensor."""
    merged = Formula.of(second).inline(first.output, Formula.of(first)).simplified()
    require(len(merged.operands) == 1 and merged.shape == second.output.shape, "it reads several tensors")
    merged.require_bounded()
    return graph.add(Elementwise(merged.program, name=joined_name(first, second)), *merged.operands)
