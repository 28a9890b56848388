"""Reductions, running totals, ranking and the norms made of squares, against NumPy and plain Python."""

import math

import numpy as np
import pytest
from indexing_support import (
    DTYPES,
    FLOATS,
    INTEGERS,
    assert_same,
    between,
    lines_near_the_limits,
    on_the_host,
    run,
    sample,
    special_floats,
)
from support import assert_close, floats

from graphdsl import *
from graphdsl.nodes.scan import Scan

KINDS = {
    "sum": np.sum,
    "mean": np.mean,
    "sum_square": lambda x, *arguments, **options: np.sum(x * x, *arguments, **options),
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
}
LAYOUTS = [((5, 71), 1), ((37, 45), 0), ((3, 9, 2, 19), (1, 3)), ((90, 3), 0), ((90, 3), 1), ((1100,), None)]


def assert_near(actual, expected, dtype):
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    tolerance = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-12}[dtype]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(
    ("kind", "dtype", "shape", "axis"),
    [
        *((kind, "float32", *layout) for kind in ("sum_square", "prod") for layout in LAYOUTS),
        *((kind, dtype, *LAYOUTS[i]) for i, kind in enumerate(KINDS) for dtype in ("float16", "float64")),
    ],
)
@on_the_host
def test_reductions_of_floats(finalize, kind, dtype, shape, axis):
    x = 1 + sample(shape, dtype) / 16
    expected = KINDS[kind](x.astype(np.float64), axis)
    assert_near(run(finalize, ReductionLayer(kind, axis, keep_dims=False), x), np.asarray(expected), dtype)


@pytest.mark.parametrize("kind", ["sum", "mean", "sum_square", "max", "min"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((300_007,), 0), ((70_001, 3), 0), ((700, 301), 0), ((9, 4, 2003), (0, 2))]
)
@on_the_host
def test_reductions_that_threads_share(finalize, kind, shape, axis):
    x = sample(shape, "float32") + 1
    expected = KINDS[kind](x.astype(np.float64), axis, keepdims=True)
    assert_near(run(finalize, ReductionLayer(kind, axis), x), expected, "float32")


def exactly(kind, line, dtype, policy):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    total = math.prod(line) if kind == "prod" else sum(x * x if kind == "sum_square" else x for x in line)
    if kind == "mean":
        total = abs(total) // len(line) * (1 if total > 0 else -1)
    return (total - low) % (high - low + 1) + low if policy == "wrap" else min(max(total, low), high)


@pytest.mark.parametrize("kind", ["sum", "mean", "sum_square", "prod"])
@pytest.mark.parametrize(
    ("dtype", "policy", "axis"),
    [*((dtype, "saturate", i % 3 % 2) for i, dtype in enumerate(INTEGERS)), ("int8", "wrap", 1), ("int64", "wrap", 0)],
)
@on_the_host
def test_integer_totals_are_exact_until_stored(finalize, kind, dtype, policy, axis):
    lines = lines_near_the_limits(dtype)
    expected = np.array([exactly(kind, line, dtype, policy) for line in lines.tolist()], dtype)
    x = lines if axis else lines.T.copy()
    assert_same(run(finalize, ReductionLayer(kind, axis, False, policy=policy), x), expected)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("kind", "shape", "axis"), [("max", (9, 2100), 1), ("min", (5, 1100), 0)])
@on_the_host
def test_extremes_of_every_type(finalize, dtype, kind, shape, axis):
    x = sample(shape, dtype)
    assert_same(run(finalize, ReductionLayer(kind, axis, False), x), KINDS[kind](x, axis))
    assert_same(run(finalize, ArgMinMaxLayer(kind, axis), x), getattr(np, f"arg{kind}")(x, axis))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["max", "min"])
@on_the_host
def test_nan_in_any_lane(finalize, kind, dtype):
    for length in range(1, 34):
        x = np.where(np.eye(length), np.nan, 1).astype(dtype)
        for axis in 0, 1:
            assert np.isnan(run(finalize, ReductionLayer(kind, axis), x)).all()
        assert_same(run(finalize, ArgMinMaxLayer(kind), x), np.arange(length))


@pytest.mark.parametrize(
    ("kind", "dtype", "value"),
    [("sum", "float32", 0), ("prod", "int32", 1), ("max", "float32", -np.inf), ("min", "int8", 127)],
)
def test_a_reduction_of_nothing(finalize, kind, dtype, value):
    assert_same(run(finalize, ReductionLayer(kind, 1), np.zeros((2, 0), dtype)), np.full((2, 1), value, dtype))


@pytest.mark.parametrize("kind", KINDS)
def test_quantised_reductions_work_on_real_values(finalize, kind):
    codes = between(96, 108, (19, 4), "uint8")
    real = KINDS[kind]((codes - 100.0) / 4, 1, keepdims=True)
    y = run(finalize, ReductionLayer(kind, 1), codes, quantization=QuantizationInfo(0.25, 100))
    assert_same(y, np.clip(np.rint(real * 4) + 100, 0, 255).astype(np.uint8))


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((3, 4500), 1), ((40, 50), 0), ((70, 5), 1), ((4, 1, 3), 1)])
@on_the_host
def test_ties_in_an_extreme(finalize, shape, axis, last):
    x = np.copysign(between(-2, 1, shape), sample(shape, "float32")).astype(np.float32).clip(max=0)
    expected = shape[axis] - 1 - np.flip(x, axis).argmax(axis, keepdims=True) if last else x.argmax(axis, keepdims=True)
    assert_same(
        run(finalize, ArgMinMaxLayer("max", axis, True, last=last, dtype="int32"), x), expected.astype(np.int32)
    )


def ranked(x, k, axis, largest):
    def order(line):
        keys = [(value != value, 0 if value != value else value) for value in line.tolist()]
        return np.array(sorted(range(len(line)), key=keys.__getitem__, reverse=largest)[:k], np.int64)

    return np.apply_along_axis(order, axis, x)


def assert_ranks(finalize, x, k, axis, largest):
    values, indices = run(finalize, TopKLayer(k, axis, largest), x)
    assert_same(indices, ranked(x, k, axis, largest))
    assert_same(values, np.take_along_axis(x, indices, axis))


@pytest.mark.parametrize("dtype", DTYPES)
@on_the_host
def test_top_k_of_every_type(finalize, dtype):
    assert_ranks(finalize, sample((3, 333), dtype), 7, -1, True)
    assert_ranks(finalize, sample((333, 2), dtype), None, 0, False)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize(("length", "k"), [(1, 1), (19, None), (64, 63), (129, None), (1000, 5), (5001, 300), (9, 0)])
@on_the_host
def test_top_k_is_stable_and_puts_nan_above_all(finalize, length, k, largest):
    x = special_floats((4, length))
    x[0], x[1] = np.arange(length), 3
    assert_ranks(finalize, x, k, 1, largest)


def test_codes_are_ranked_as_they_are(finalize):
    values, indices = run(finalize, TopKLayer(2), np.array([3, -7, 90], np.int8), quantization=QuantizationInfo(0.1, 5))
    assert (values.tolist(), indices.tolist()) == ([90, 3], [2, 0])


@pytest.mark.parametrize(("exclusive", "reverse"), [(False, False), (True, False), (False, True), (True, True)])
@pytest.mark.parametrize(("kind", "dtype", "shape", "axis"), [
    ("sum", "float32", (3, 1031), 1), ("sum", "int32", (19, 530), 0), ("prod", "float64", (2, 45, 3), 1),
    ("prod", "uint8", (40, 7), 1), ("sum", "float16", (5, 30), 1),
])  # fmt: skip
@on_the_host
def test_running_totals(finalize, kind, dtype, shape, axis, exclusive, reverse):
    x, step = sample(shape, dtype), -1 if reverse else 1
    lines = np.moveaxis(x, axis, 0)[::step].astype(np.float64 if dtype in FLOATS else dtype)
    totals = getattr(np, f"cumulative_{kind}")(lines, axis=0, dtype=lines.dtype, include_initial=True)
    expected = np.moveaxis((totals[:-1] if exclusive else totals[1:])[::step], 0, axis)
    y = run(finalize, Scan(kind, axis, exclusive=exclusive, reverse=reverse), x)
    if dtype in FLOATS:
        assert_near(y, expected, dtype)
    else:
        assert_same(y, expected)


@pytest.mark.parametrize(("dtype", "axis"), [("float32", 0), ("float32", -1), ("float16", 1)])
def test_l2_normalize(finalize, dtype, axis):
    x = sample((5, 19, 23), dtype) * 300
    assert_near(run(finalize, L2NormalizeLayer(axis), x), x / np.linalg.norm(x.astype(float), 2, axis, True), dtype)


def test_the_epsilon_of_l2_normalize_is_a_floor(finalize):
    y = run(finalize, L2NormalizeLayer(epsilon=4), floats([[0, 0], [1, 0], [3, 4]], (3, 2)))
    assert_close(y, floats([[0, 0], [0.5, 0], [0.6, 0.8]], (3, 2)))


@pytest.mark.parametrize(
    ("kind", "size", "scaled", "dtype"),
    [
        ("cross_map", 5, True, "float32"),
        ("cross_map", 4, False, "float32"),
        ("cross_map", 99, True, "float16"),
        ("in_map_1d", 3, True, "float32"),
        ("in_map_2d", 3, True, "float32"),
        ("in_map_2d", 9, False, "float32"),
    ],
)
@on_the_host
def test_local_response_normalisation(finalize, kind, size, scaled, dtype):
    x, axes = sample((2, 9, 6, 11), dtype) * 200, {"cross_map": [1], "in_map_1d": [3], "in_map_2d": [2, 3]}[kind]
    expected = x.astype(np.float64)
    for at in np.ndindex(x.shape):
        window = [slice(max(i - (size - 1) // 2, 0), i + size // 2 + 1) if a in axes else i for a, i in enumerate(at)]
        squares = np.square(x[tuple(window)], dtype=np.float64).sum()
        expected[at] /= (2 + 1e-3 * squares / (size ** len(axes) if scaled else 1)) ** 0.75
    assert_near(run(finalize, NormalizationLayer(kind, size, 1e-3, kappa=2, scaled=scaled), x), expected, dtype)


def test_kappa_need_not_be_whole(finalize):
    y = run(finalize, NormalizationLayer(size=1, alpha=1, beta=1, kappa=0.5), floats([1], (1, 1, 1, 1)))
    assert_close(y, floats([2 / 3], (1, 1, 1, 1)))


@pytest.mark.parametrize(
    ("dtype", "layer", "message"),
    [
        ("float32", ReductionLayer("median"), "kind must be one of"),
        ("bool", ReductionLayer("sum"), "one of 'max', 'min'"),
        ("float32", ReductionLayer("sum", (0, -2)), "axes must be distinct"),
        ("float32", ReductionLayer("sum", 0.5), "must be an integer"),
        ("int8", ReductionLayer("sum", policy="clip"), "policy must be one of"),
        ("float32", ArgMinMaxLayer("max", 1), "is empty"),
        ("float32", ArgMinMaxLayer("max", 0, dtype="uint8"), "int32 or int64"),
        ("float32", TopKLayer(5, 0), "k must be at most 4"),
        ("int32", L2NormalizeLayer(), "floating-point"),
        ("float32", L2NormalizeLayer(epsilon=-1), "not negative"),
        ("float32", NormalizationLayer(size=0), "size must be at least 1"),
        ("float32", NormalizationLayer("within"), "kind must be one of"),
    ],
)
def test_mistakes(dtype, layer, message):
    with pytest.raises(GraphError, match=message):
        Stream() << InputLayer((4, 0), dtype) << layer


@on_the_host
@pytest.mark.parametrize("shape", [(30_001, 19), (3, 16_500), (3100, 1100)], ids=str)
def test_running_sums_down_columns_do_not_drift(finalize, shape):
    x = np.full(shape, 0.1, np.float32) * np.arange(1, shape[1] + 1, dtype=np.float32)
    np.testing.assert_allclose(run(finalize, Scan("sum", 0), x), x.cumsum(0, np.float64), rtol=1e-7)


def test_a_long_product_near_one_does_not_drift(finalize):
    x = 1 + sample((2**19 + 13,), "float32") * np.float32(1e-4)
    np.testing.assert_allclose(run(finalize, ReductionLayer("prod"), x), x.prod(dtype=np.float64), rtol=1e-4)
