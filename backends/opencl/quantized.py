"""What the functions on 8-bit data share: which work they can do to the bit, and how sums become codes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from graphdsl.nodes import FLOAT32, Apply, Array, Fused, Program, Tensor, TensorInfo, derive
from graphdsl.nodes.convolution import filter_multipliers
from graphdsl.nodes.graph import infer

from ..codes import folded_bias, is_codes, sums_fit_int32
from ..function import require
from ..views import View
from .images import along_channels
from .kernel import HALF, Attachment, attach, table
from .limits import Limits
from .source import Argument, coordinates_of, define, print_decode, print_encode


def is_bytes(info: TensorInfo) -> bool:
    """Codes, or plain 8-bit integers."""
    return is_codes(info) or (info.dtype in (np.uint8, np.int8) and not info.quantization)


def unscaled(info: TensorInfo) -> TensorInfo:
    """Makes each code stand for its distance from the zero point."""
    return TensorInfo(info.shape, info.dtype, info.quantization and info.quantization.unscaled())


def require_computable(program: Program, operands: Sequence[Tensor], result: TensorInfo, limits: Limits) -> None:
    for info in (tensor.info for tensor in operands):
        require(info.dtype in (FLOAT32, HALF) or is_bytes(info), f"no kernel computes on {info}")
    if not is_codes(result):
        require(result.dtype in (FLOAT32, HALF), f"no kernel computes this in {result}")
        require(program.is_reproducible or len(operands) > 1 or not is_codes(operands[0].info), "it is a table")
        return
    require(program.is_reproducible, "its codes would differ between machines")
    require(limits.denormals, "the device flushes denormals, which could change a code")
    divides = any(isinstance(term, Apply) and term.operation == "div" for term in program.terms)
    require(limits.exact_division or not divides, "the device cannot round a division correctly")


def require_integer_sums(fused: Fused, inputs: Sequence[Tensor], result: TensorInfo, limits: Limits) -> None:
    (_, weights, *bias), _, others = fused.split(inputs)
    require(all(tensor.value is not None for tensor in (weights, *bias)), "the weights or the bias are not constant")
    require(derive(sums_fit_int32, weights, weights.info, *bias).value, "its sums could exceed int32")
    if fused.epilogue:
        require_computable(fused.epilogue, others, result, limits)


def attach_requantization(
    fused: Fused,
    tensors: Sequence[Tensor],
    views: Sequence[View],
    output: Argument,
    input_zero: int,
    arrange: Callable[[View], View] = lambda view: view,
) -> Attachment:
    """An `epilogue` from sums to the integers to store. In the sums, `input_zero` stood for an input of zero."""
    (x, weights, *bias), _, others = fused.split(tensors)
    _, (core,) = infer(fused.core, [tensor.info for tensor in (x, weights, *bias)])
    at = coordinates_of(output)

    def by_filter(name: str, transform: Callable[..., Array], *sources: object) -> Argument:
        view = along_channels(table(name, transform, *sources).view)
        return Argument(name, arrange(view).broadcast(output.view.shape), output.coordinates)

    arguments, source = [by_filter("bias", _int32_bias, weights, weights.info, input_zero, *bias)], ""
    value = f"(TO_INTEGERS(sums) + load_bias({at}))"
    if core.quantization:
        arguments.append(by_filter("multiplier", _multipliers, x.info, weights.info, core))
        value = print_encode(f"op_mul(TO_LANES{value}, load_multiplier({at}))", unscaled(core))
    if fused.epilogue:
        infos = [tensor.info for tensor in others]
        source, operands = attach("program", fused.epilogue, output, fused.split(views)[2], arrange, infos)
        arguments += operands
        result = TensorInfo((), core.dtype, fused.quantization)
        value = print_encode(f"program({print_decode(value, core)}, {at})", result)
    return Attachment(source + define({f"epilogue(sums, {at})": value}), arguments)


def _int32_bias(weights: Array, info: TensorInfo, input_zero: int, bias: Array | int = 0) -> Array:
    return folded_bias(weights, info, input_zero, bias).astype(np.int32)


def _multipliers(x: TensorInfo, weights: TensorInfo, output: TensorInfo) -> Array:
    return filter_multipliers(x, weights, output).reshape(-1)
