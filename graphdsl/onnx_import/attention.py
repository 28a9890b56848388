"""Attention. The variants that the node lacks are declined, and so run as ONNX defines them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from graphdsl.nodes import (
    FLOAT32,
    Array,
    Concat,
    Graph,
    GraphError,
    Node,
    Permute,
    Reshape,
    Tensor,
    TensorInfo,
    apply,
    checks,
)
from graphdsl.nodes.attention import Attention
from graphdsl.nodes.composite import Parts
from graphdsl.nodes.loop import add_loop
from graphdsl.nodes.movement import filled
from graphdsl.nodes.symbol import Symbol
from graphdsl.nodes.tensor_info import require_shape

from .table import Builder, converts, require

_HEADS_AND_TOKENS = Permute((0, 2, 1, 3))


@converts("Attention")
def attention(
    build: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    key_counts: Tensor | None = None,
    *,
    is_causal: int = 0,
    scale: float | None = None,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    softcap: float = 0,
    softmax_precision: int = 0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> list[Tensor]:
    require(build.output_count < 4, "the scores as an output")
    require(not (key_counts or softcap or softmax_precision), "key counts, a cap or another precision")
    require(left_window_size == right_window_size == -1, "a window")
    require(query.dtype == value.dtype == np.float32, "another type than float32")
    if {tensor.info.rank for tensor in (query, key, value)} not in ({3}, {4}) or bool(past_key) != bool(past_value):
        raise GraphError("expected a query, a key and a value of rank 3 or 4, and either both caches or neither")
    if as_tokens := query.info.rank == 3:
        query, key, value = _split(build, query, q_num_heads), *(_split(build, x, kv_num_heads) for x in (key, value))
    if past_key:
        key, value = build.add(Concat(2), past_key, key), build.add(Concat(2), past_value, value)
    require(not mask or (mask.info.rank and mask.shape[-1] == key.shape[2]), "a mask that is shorter than the keys")
    require(not mask or mask.dtype in (np.bool_, np.float32), "a mask of another type")

    heads, groups = query.shape[1], key.shape[1]
    operands = [query, key, value, *filter(None, [mask])]
    if groups not in (1, heads):
        operands = [_grouped(build, tensor, groups) for tensor in operands]
    y = build.add(Attention(scale, bool(is_causal), offset=past_key.shape[2] if past_key else 0), *operands)
    if groups not in (1, heads):
        y = build.reshape(y, y.shape[0], heads, *y.shape[3:])
    if as_tokens:
        y = build.add(Reshape((0, 0, heads * value.shape[3])), build.add(_HEADS_AND_TOKENS, y))
    return [y, key, value]


def _split(build: Builder, tokens: Tensor, heads: int) -> Tensor:
    parts = Reshape((0, 0, checks.integer("the number of heads", heads, minimum=1), tokens.shape[2] // heads))
    return build.add(_HEADS_AND_TOKENS, build.add(parts, tokens))


def _grouped(build: Builder, x: Tensor, groups: int) -> Tensor:
    """With its heads as (group, head), so that a key's and a value's broadcast."""
    if x.info.rank < 3:
        return x
    heads = x.shape[-3]
    return build.reshape(
        x, *x.shape[:-3], *((1, 1) if heads == 1 else (groups, heads // max(groups, 1))), *x.shape[-2:]
    )


@dataclass(frozen=True, eq=False)
class LinearAttention(Node):
    """Each token decays a (key width, value width) state, and adds its key times what the state lacks of its value.

    The inputs are the query, key, value, decay and rate as (batch, tokens, heads, width), and the first state.
    The outputs are the query times each state, the last state, and with `traced` every state.
    """

    scale: float
    corrects: bool
    traced: bool

    def infer(self, query: TensorInfo, key: TensorInfo, value: TensorInfo, *others: TensorInfo) -> list[TensorInfo]:
        (batch, tokens, heads, width), (decay, rate, state) = value.shape, others
        if heads % key.shape[2] or max(heads, query.shape[2]) % min(heads, query.shape[2]):
            raise GraphError(f"the heads of {query.shape}, {key.shape} and {value.shape} do not divide each other")
        require_shape("the state", state, (batch, heads, key.shape[3], width))
        require_shape("the query", query, (batch, tokens, query.shape[2], key.shape[3]))
        for what, info in {"the key": key, "the decay": decay, "the rate": rate}.items():
            require_shape(what, info, (batch, tokens, *info.shape[2:]))
        if decay.shape[3] not in (1, key.shape[3]) or rate.shape[2:] not in ((1, 1), (heads, 1)):
            raise GraphError(f"the decay {decay.shape} or the rate {rate.shape} does not suit {heads} heads")
        y = query.with_shape((batch, tokens, max(heads, query.shape[2]), width))
        return [y, state, state.with_shape((batch, tokens * self.traced, *state.shape[1:]))]

    def reference(self, query: Array, key: Array, value: Array, decay: Array, rate: Array, state: Array) -> list[Array]:
        def repeated(x: Array, heads: int, axis: int) -> Array:
            return x.repeat(heads // x.shape[axis], axis).astype(np.float64)

        (batch, tokens, heads, width), readers = value.shape, max(value.shape[2], query.shape[2])
        query, key = repeated(query, readers, 2), repeated(key, heads, 2)
        y, states = np.empty((batch, tokens, readers, width)), np.empty((batch, tokens * self.traced, *state.shape[1:]))
        for t in range(tokens):
            state = state * np.exp(decay[:, t, ..., None], dtype=np.float64)
            recalled = np.einsum("bhk,bhkv->bhv", key[:, t], state) if self.corrects else 0
            state += key[:, t, ..., None] * (rate[:, t] * (value[:, t] - recalled))[:, :, None]
            y[:, t] = self.scale * np.einsum("bhk,bhkv->bhv", query[:, t], repeated(state, readers, 1))
            states[:, t : t + 1] = state[:, None]
        return [y, state, states]

    def expand(self, graph: Graph, *inputs: Tensor) -> list[Tensor]:
        parts, outputs = Parts(graph, self.name), self.infer(*(x.info for x in inputs))
        query, key, value, decay, rate, state = (
            parts.cast(x, np.result_type(inputs[0].dtype, FLOAT32)) for x in inputs
        )
        (batch, tokens, heads, _), readers = value.shape, outputs[0].shape[2]

        def by_token(x: Tensor, count: int, *matrix: int) -> Tensor:
            """As (tokens, batch, heads, rows, columns), with each head repeated until there are `count`."""
            alone = parts.reshape(x, batch, tokens, x.shape[2], 1, x.shape[3])
            repeated = parts.broadcast(alone, batch, tokens, x.shape[2], count // x.shape[2], x.shape[3])
            return parts.permute(parts.reshape(repeated, batch, tokens, heads, *matrix), 1, 0, 2, 3, 4)

        scanned = [
            by_token(query, readers, readers // heads, query.shape[3]),
            by_token(parts.compute(partial(apply, "exp"), decay, like=decay.info), heads, decay.shape[3], 1),
            *(by_token(x, heads, 1, x.shape[3]) for x in (key, value, rate)),
        ]
        state, *stacked = add_loop(parts, self._turn, scanned, [state])
        y, *states = (parts.permute(x, 1, 0, 2, 3, 4) for x in stacked)
        results = [y, state, *(states or [filled(graph, outputs[2], 0)])]
        return [parts.convert(parts.reshape(x, *info.shape), info) for x, info in zip(results, outputs, strict=True)]

    def _turn(self, parts: Parts, *tensors: Tensor) -> list[Tensor]:
        query, decay, key, value, rate, state = (Symbol(parts, tensor) for tensor in tensors)
        state *= decay
        state += key.mT * (rate * (value - key @ state if self.corrects else value))
        return [state.tensor, (query @ state * self.scale).tensor, *[state.tensor] * self.traced]


@converts("LinearAttention")
def linear_attention(
    build: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    state: Tensor | None = None,
    decay: Tensor | None = None,
    rate: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
    scale: float = 0,
    chunk_size: int = 64,
) -> list[Tensor]:
    checks.choice("update_rule", update_rule, ("linear", "gated", "delta", "gated_delta"))
    if ("gated" in update_rule, "delta" in update_rule) != (bool(decay), bool(rate)):
        raise GraphError(f"a decay goes with the gated rules and a beta with the delta rules, got {update_rule!r}")
    (batch, tokens, _), heads = value.shape, v_num_heads or kv_num_heads

    def split(x: Tensor, count: int) -> Tensor:
        return build.reshape(x, batch, tokens, count, x.shape[-1] // checks.integer("the heads", count, minimum=1))

    query, key, value = split(query, q_num_heads), split(key, kv_num_heads), split(value, heads)
    node = LinearAttention(scale or max(key.shape[3], 1) ** -0.5, bool(rate), build.output_count > 2)
    y, *states = build.add_all(
        node,
        query,
        key,
        value,
        split(decay, heads) if decay else build.constant(np.zeros((batch, tokens, 1, 1))),
        split(rate, rate.shape[-1]) if rate else build.constant(np.ones((batch, tokens, 1, 1))),
        state or build.constant(np.zeros((batch, heads, key.shape[3], value.shape[3]), query.dtype)),
    )
    return [build.reshape(y, batch, tokens, y.shape[2] * y.shape[3]), *states]
