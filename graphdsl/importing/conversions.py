"""Folds dequantise -> float operator -> quantise into the operator on codes. What is left alone stays right."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeAlias

import numpy as np

from graphdsl.codes import bias_codes, dequantized, quantized, sum_scales
from graphdsl.mutators import Declined, Match, require, rule
from graphdsl.mutators.clamps import clamp_bounds, remove_idle_clamps
from graphdsl.nodes import (
    FLOAT32,
    Array,
    Concat,
    Constant,
    Convolution,
    Elementwise,
    Flatten,
    FullyConnected,
    Graph,
    GraphError,
    MatMul,
    Node,
    Operand,
    Pad,
    Permute,
    Pool,
    QuantizationInfo,
    Reduce,
    Reshape,
    Resize,
    Softmax,
    Tensor,
    TensorInfo,
    TransposedConvolution,
)
from graphdsl.nodes.quantized import quantization_of
from graphdsl.operator_traits import program_on_codes, selects

_Requantizing: TypeAlias = Convolution | FullyConnected | MatMul | Pool | Reduce | Softmax | TransposedConvolution
_LARGEST_BIAS_ERROR = 0.25  # in steps of the output


def fold_conversions(graph: Graph) -> None:
    rules = _select_codes, _requantize, _clamp_codes, _rearrange_codes, _compute_on_codes, remove_idle_clamps
    if any(tensor.info.quantization for node in graph for tensor in graph.outputs(node)):
        while sum(fold(graph) for fold in rules):
            pass


def _converts(node: Node) -> bool:
    return isinstance(node, Elementwise) and node.program == Operand(0)


def _codes_behind(graph: Graph, real: Tensor) -> Tensor | None:
    """The codes that `real` is the dequantised form of."""
    if real.dtype != FLOAT32 or not _converts(real.node):
        return None
    (codes,) = graph.inputs(real.node)
    return codes if codes.info.quantization else None


def _is_per_tensor(tensor: Tensor) -> bool:
    return bool(tensor.info.quantization and tensor.info.quantization.axis is None)


def _quantizes(match: Match[Elementwise]) -> bool:
    return _converts(match.node) and match.inputs[0].dtype == FLOAT32 and _is_per_tensor(match.output)


def _like(graph: Graph, x: Tensor, wanted: Match[Elementwise]) -> Tensor:
    return quantized(graph, x, wanted.output.dtype, wanted.output.info.quantization, wanted.node.name)


@rule(Node, quantized=True)
def _select_codes(graph: Graph, match: Match[Node]) -> list[Tensor] | None:
    """Moves dequantisation past a node that only picks elements."""
    node = match.node
    codes = [behind for tensor in match.inputs if (behind := _codes_behind(graph, tensor))]
    kinds = {(tensor.dtype, tensor.info.quantization) for tensor in codes}
    if not selects(node) or len(codes) < len(match.inputs) or len(kinds) != 1:
        return None
    first, quantization = codes[0], quantization_of(codes[0].info)
    if quantization.axis is None:
        results = graph.add_all(replace(node), *codes)
    elif isinstance(node, Permute) and first.value is not None:
        axis = [axis % first.info.rank for axis in node.axes].index(quantization.axis)
        results = graph.add_all(Constant(first.value.transpose(node.axes).copy(), replace(quantization, axis=axis)))
    elif isinstance(node, Reshape) and quantization.axis == 0 and match.output.shape[:1] == first.shape[:1]:
        results = graph.add_all(Reshape(match.output.shape, allow_zero=True, name=node.name), first)
    else:
        return None
    return [dequantized(graph, result, node.name) for result in results]


@rule(Elementwise, quantized=True)
def _requantize(graph: Graph, result: Match[Elementwise]) -> Tensor | None:
    codes = _codes_behind(graph, result.inputs[0])
    return _like(graph, codes, result) if codes and _quantizes(result) else None


@rule(Elementwise, Elementwise, quantized=True)
def _clamp_codes(graph: Graph, clamp: Match[Elementwise], result: Match[Elementwise]) -> Tensor | None:
    """Quantising keeps order, so it can go first, and meet the operator before the clamp."""
    x, bounds = clamp.inputs[0], clamp_bounds(clamp.node)
    if not bounds or not _quantizes(result) or x.dtype != FLOAT32 or _codes_behind(graph, x):
        return None
    require(bounds[0] <= 0 <= bounds[1], "a NaN would no longer end at the zero point")
    return graph.add(Elementwise(clamp.node.program, name=clamp.node.name), _like(graph, x, result))


@rule(Concat | Flatten | Permute | Reshape, Elementwise, quantized=True)
def _rearrange_codes(graph: Graph, movement: Match[Node], result: Match[Elementwise]) -> Tensor | None:
    """Likewise before a node that only moves elements."""
    if not _quantizes(result):
        return None
    return graph.add(replace(movement.node), *(_like(graph, tensor, result) for tensor in movement.inputs))


@rule(_Requantizing | Elementwise | Pad | Resize, Elementwise, quantized=True)
def _compute_on_codes(graph: Graph, operator: Match[Node], result: Match[Elementwise]) -> Tensor | None:
    if not _quantizes(result) or _converts(operator.node):
        return None
    node, wanted = operator.node, result.output.info
    operands = [_codes_behind(graph, tensor) or tensor for tensor in operator.inputs]
    coded = [tensor for tensor in (*operands, result.output) if tensor.info.quantization]
    require(all(tensor.dtype.itemsize == 1 for tensor in coded), "it is not in 8 bits")
    if isinstance(node, Elementwise):
        require(any(map(_is_per_tensor, operands)), "it reads no codes")
        require(all(_is_per_tensor(t) or t.value is not None for t in operands), "it reads floats too")
        program = program_on_codes(node)
        if program is None:
            return None
        return graph.add(Elementwise(program, "saturate", wanted.dtype, wanted.quantization, name=node.name), *operands)
    x, *parameters = operands
    require(_is_per_tensor(x) and all(t.info.quantization for t in parameters[:1]), "it reads floats")
    if not isinstance(node, _Requantizing):
        require((x.dtype, x.info.quantization) == (wanted.dtype, wanted.quantization), "it would round twice")
        return graph.add(replace(node), x)
    try:
        parameters[1:] = [
            _whole_bias(graph, bias, sum_scales(x.info, parameters[0].info), wanted) for bias in parameters[1:]
        ]
        y = graph.add(replace(node, quantization=_in_type_of(x.info, wanted)), x, *parameters)
    except GraphError:
        return None  # the node has no quantised form for these operands
    return _like(graph, y, result)


def _whole_bias(graph: Graph, bias: Tensor, scales: Array, output: TensorInfo) -> Tensor:
    if bias.value is None or scales.size not in (1, bias.info.size):
        raise Declined("the bias is not a constant with one scale for each filter")
    real = bias.info.quantization.dequantize(bias.value) if bias.info.quantization else bias.value
    codes = bias_codes(real, scales)
    steps_off = np.abs(codes * scales - real) / quantization_of(output).scales
    require((steps_off <= _LARGEST_BIAS_ERROR).all(), "int32 cannot hold the bias")
    return graph.add(Constant(codes, name=bias.node.name))


def _in_type_of(x: TensorInfo, output: TensorInfo) -> QuantizationInfo:
    """The quantisation under which the type of `x` holds the same real values as `output`."""
    quantization = quantization_of(output)
    shift = np.iinfo(x.dtype).min - np.iinfo(output.dtype).min
    return replace(quantization, zero_point=np.add(quantization.zero_point, shift).item())
