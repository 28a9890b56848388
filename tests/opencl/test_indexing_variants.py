"""Each path through the kernels that sort, scatter and summarise, with work groups that have to cooperate."""

from dataclasses import replace

import numpy as np
import pytest
from indexing_support import applied, between, lines_near_the_limits, sample, special_floats, with_outputs
from opencl_support import Forcing, check, kernels_of
from support import assert_like_reference, build

from graphdsl import *
from graphdsl.backends.opencl import OpenCLBackend
from graphdsl.nodes import specialise
from graphdsl.nodes.gather import Gather, ScatterElements, ScatterND
from graphdsl.nodes.scan import Scan

TEAM = {"across": 2, "slices": 4}
MERGING = {"first_run": 16, "log_ways": 1}


def check_variant(file, fields, layer, *arrays):
    stream = with_outputs(applied(layer, *arrays))
    network = stream.finalize("opencl", tuner=Forcing(file, **fields))
    assert_like_reference(network, stream, *arrays)
    (compiled,) = kernels_of(network, file)
    assert compiled.variant._asdict().items() >= fields.items()


@pytest.mark.parametrize(
    ("kind", "dtype", "policy"),
    [
        ("sum", "int8", "saturate"),
        ("sum", "int64", "saturate"),
        ("sum", "uint64", "saturate"),
        ("mean", "int32", "wrap"),
        ("mean", "int64", "saturate"),
        ("sum_square", "uint16", "saturate"),
        ("sum_square", "int32", "saturate"),
        ("prod", "int64", "saturate"),
        ("prod", "int16", "wrap"),
        ("min", "int16", "saturate"),
    ],
)
def test_reductions_of_integers(kind, dtype, policy):
    check_variant("summaries", TEAM, ReductionLayer(kind, 1, policy=policy), lines_near_the_limits(dtype))


@pytest.mark.parametrize(
    ("layer", "x"),
    [
        (ReductionLayer("prod", (0, 2)), sample((3, 5, 4), "float32")),
        (ReductionLayer("mean", 0), sample((19, 5), "float64")),
        (ReductionLayer("max", 1), special_floats((33, 5)).astype(np.float64)),
        (ArgMinMaxLayer("min", 1), special_floats((33, 5))),
        (ArgMinMaxLayer("max", 0, last=True, dtype="int32"), between(0, 3, (19, 5), "uint8")),
        (Scan("sum", 1), sample((3, 37), "float32")),
        (Scan("prod", 0, exclusive=True, reverse=True), sample((5, 7), "int32") | 1),
    ],
)
def test_other_summaries(layer, x):
    check_variant("summaries", TEAM, layer, x)


@pytest.mark.parametrize(
    ("layer", "x", "fields"),
    [
        (TopKLayer(), special_floats((3, 71)), MERGING),
        (TopKLayer(5, 0, largest=False), special_floats((150, 2)), {"first_run": 16, "log_ways": 3}),
        (TopKLayer(20), sample(101, "int64"), MERGING),
        (TopKLayer(3, dtype="int32"), sample((9, 11), "int8"), MERGING),
    ],
)
def test_sorting(layer, x, fields):
    check_variant("sorting", fields, layer, x)


@pytest.mark.parametrize(
    ("node", "dtype", "indices", "updates"),
    [
        (ScatterElements(1), "float16", (3, 9, 2), (3, 9, 2)),
        (ScatterElements(0, reduction="mul"), "int8", (9, 4, 2), (9, 4, 2)),
        (ScatterND(reduction="add"), "float32", (41, 2), (41, 6)),
        (ScatterND(reduction="min"), "uint64", (5, 7, 3), (5, 7)),
    ],
)
def test_scatters(node, dtype, indices, updates):
    check_variant(
        "sorting", MERGING, node, sample((4, 5, 6), dtype), between(-4, 4, indices), sample(updates, dtype, 2)
    )


@pytest.mark.parametrize(
    "layer",
    [
        GatherLayer([2, 0, 0], 1),
        NodeLayer(ScatterND(reduction="add"), IdentityLayer(), ConstantLayer([[1], [1]]), np.ones((2, 5, 6))),
        Scan("sum", 2),
        ReductionLayer("prod", 0),
        NormalizationLayer(size=3, alpha=1) << L2NormalizeLayer(),
    ],
)
def test_floats_that_are_stored_as_halves(layer):
    check(build((3, 5, 6), layer, ActivationLayer("abs")), precision="float16")


def test_a_device_without_doubles_leaves_them_to_the_processor():
    backend, stream = OpenCLBackend("opencl"), build((3, 5), Scan("sum", 1), dtype="float64")
    backend.limits, x = replace(backend.limits, doubles=False), sample((3, 5), "float64")
    executable = backend.compile(specialise(stream.finished_graph()))
    assert [type(step.function).__name__ for step in executable.plan.steps] == ["DoublesOnCpu"]
    np.testing.assert_allclose(executable([x])[0], x.cumsum(1), rtol=1e-12)


@pytest.mark.parametrize(
    ("shape", "dtype", "axis", "lanes"),
    [((9, 24), "float32", 0, 4), ((3, 9, 48), "uint8", 1, 8), ((9, 6), "int16", 0, 2), ((8, 8), "int32", 1, 1)],
)
def test_gathers_move_rows_in_vectors(shape, dtype, axis, lanes):
    data, indices = sample(shape, dtype), between(-8, 8, (5, 4), "int64")
    stream = applied(Gather(axis), data, indices)
    network = stream.finalize("opencl")
    assert_like_reference(network, stream, data, indices)
    assert [compiled.variant.lanes for compiled in kernels_of(network)] == [lanes]


@pytest.mark.parametrize(
    ("shape", "axes", "dtype", "side"),
    [
        ((70, 33), (1, 0), "int64", 32),
        ((2, 5, 7, 67), (0, 3, 1, 2), "float32", 64),
        ((3, 41, 2, 25), (2, 3, 0, 1), "uint8", 32),
        ((24, 2, 40), (1, 2, 0), "float16", 64),
    ],
)
def test_transpositions(shape, axes, dtype, side):
    x = sample(shape, dtype)
    network = applied(PermuteLayer(axes), x).finalize(
        "opencl", style="local", tuner=Forcing("transposition", side=side)
    )
    np.testing.assert_array_equal(network(x), x.transpose(axes), strict=True)
    assert [compiled.kernel.file for compiled in kernels_of(network)] == ["transposition"]


def test_a_transposition_that_narrows():
    network = check(build((1, 40, 6, 7), ConvolutionLayer(32, 1, name="a")), precision="float16", style="local")
    assert [compiled.kernel.file for compiled in kernels_of(network)] == [
        "transposition",
        "convolution",
        "transposition",
    ]


def test_a_refused_run_leaves_no_mark_on_the_next():
    data, good = sample((9, 4), "float32"), np.array([8, 0])
    network = applied(Gather(0), data, good).finalize("opencl")
    for _ in range(2):
        np.testing.assert_array_equal(network(data, good), data[good])
        with pytest.raises(GraphError, match="out of range"):
            network(data, good + 1)


def test_a_long_maximum_does_not_pass_through_halves():
    x = sample((2**19 + 13,), "float32") * np.float32(1e5)
    assert build(x.shape, ReductionLayer("max")).finalize("opencl", precision="float16")(x) == x.max()
