"""The layers that only move elements, against NumPy."""

import io

import numpy as np
import pytest
from indexing_support import DTYPES, assert_same, on_the_host, run, run_stream, sample
from support import assert_like_reference, build, floats, steps_of

from graphdsl import *

same = IdentityLayer()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((83, 37), (1, 0)),
        ((2, 5, 131), (0, 2, 1)),
        *(((2, ways, 131), (0, 2, 1)) for ways in (2, 3, 4)),
        *(((131, ways), (1, 0)) for ways in (2, 3, 4)),
        *(((3, 4, run), (1, 0, 2)) for run in (2, 3, 7, 13, 29, 37, 2051)),
    ],
)
def test_each_way_to_permute(instruction_set, dtype, shape, axes):
    x = sample(shape, dtype)
    assert_same(build(shape, PermuteLayer(axes), dtype=dtype).finalize(instruction_set)(x), x.transpose(axes))


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64"])
@pytest.mark.parametrize("step", [-2, -1, 2, 3])
def test_each_way_to_step(instruction_set, dtype, step):
    x = sample((3, 267), dtype)
    stream = build(x.shape, SliceLayer([None], [None], [1], [step]), dtype=dtype)
    assert_same(stream.finalize(instruction_set)(x), x[:, ::step])


@pytest.mark.parametrize("dtype", DTYPES)
def test_split_of_every_type(finalize, dtype):
    x = sample((3, 6, 19), dtype)
    for part, expected in zip(run(finalize, SplitLayer([-1, 2], 1), x), np.split(x, [4], 1), strict=True):
        assert_same(part, expected)


@pytest.mark.parametrize(
    ("parts", "axis", "cuts"), [(2, 0, 2), (3, -2, 3), ([1, -1, 0, 7], -1, [1, 12, 12]), (1, 2, 1)]
)
def test_split_on_any_axis(finalize, parts, axis, cuts):
    x = sample((4, 6, 19), "uint8")
    results = run(finalize, SplitLayer(parts, axis), x, quantization=QuantizationInfo(0.5, 3))
    for part, expected in zip([results] if parts == 1 else results, np.split(x, cuts, axis), strict=True):
        assert_same(part, expected)


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint8"])
@pytest.mark.parametrize("axis", range(3))
def test_split_copies_nothing(dtype, axis):
    product = LambdaLayer(lambda s: s << EltwiseLayer(*s.outputs(), "mul"))
    stream = build((4, 6, 38), SplitLayer(2, axis), product, dtype=dtype)
    x = sample((4, 6, 38), dtype)
    assert len(steps_of(stream.finalize())) == 1
    assert_like_reference(stream.finalize(), stream, x)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_stack(finalize, axis):
    x, y = sample((2, 3, 19), "float32")
    stream = build(x.shape, StackLayer(same, ActivationLayer("abs"), y, same, axis=axis))
    assert_same(run_stream(finalize, stream, x), np.stack([x, abs(x), y, x], axis))


def test_a_stack_of_one_still_has_a_new_axis(finalize):
    assert run(finalize, StackLayer(same), floats([1, 2, 3])).tolist() == [[1], [2], [3]]


def test_one_tensor_in_several_concats(finalize):
    x = floats([-1], (1, 1, 1, 1))
    both = ConcatLayer(ConcatLayer(same, same, axis=1), ConcatLayer(x * 2, same, axis=1), axis=0)
    assert_same(run(finalize, ActivationLayer("abs") << both, x), floats([1, 1, -2, 1], (2, 2, 1, 1)))


@pytest.mark.parametrize(
    ("layer", "index"),
    [
        (StridedSliceLayer((0, 0), (4, 1), (2, 1), shrink_axis_mask=2), np.s_[::2, 0]),
        (StridedSliceLayer((-1, 0), (0, 0), (1, -2), begin_mask=2, end_mask=2, shrink_axis_mask=1), np.s_[-1, ::-2]),
        (StridedSliceLayer((4,), (4,)), np.s_[4:4]),
        (StridedSliceLayer((-9,), (None,), (-1,)), np.s_[-9::-1]),
        (StridedSliceLayer((1, 2, 3), (0, 0, 0), shrink_axis_mask=7), np.s_[1, 2, 3]),
        (SliceLayer((-1,), (-(2**63),), (1,), (-1,)), np.s_[:, ::-1]),
        (SliceLayer((4,), (0,), (1,), (-3,)), np.s_[:, 4:0:-3]),
        (SliceLayer((-1,), (2**63 - 1,), (1,), (-1,)), np.s_[:, :0]),
    ],
)
def test_slices(finalize, layer, index):
    x = sample((4, 5, 6), "int16")
    assert_same(run(finalize, layer, x), np.asarray(x[index]))


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_borders_of_any_width(finalize, mode):
    x, pads = sample((1, 3, 19), "int32"), [(2, 0), (7, 1), (3, 5)]
    assert_same(run(finalize, PadLayer(pads, mode=mode), x), np.pad(x, pads, mode))


def test_channel_shuffle(finalize):
    x = sample((2, 6, 3, 5), "float32")
    assert_same(run(finalize, ChannelShuffleLayer(2), x), x[:, [0, 3, 1, 4, 2, 5]])


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("block", [2, 3])
def test_between_depth_and_space(finalize, block, mode):
    deep = sample((2, 2 * block**2, 3, 19), "float32")
    wide = np.empty((2, 2, 3 * block, 19 * block), np.float32)
    for c, dy, dx in np.ndindex(2, block, block):
        cell = dy * block + dx
        wide[:, c, dy::block, dx::block] = deep[:, cell * 2 + c if mode == "DCR" else c * block**2 + cell]
    assert_same(run(finalize, DepthToSpaceLayer(block, mode), deep), wide)
    assert_same(run(finalize, ReorgLayer(block, mode), wide), deep)


def test_layers_follow_a_size_that_changes():
    layers = DepthToSpaceLayer(2) << ChannelShuffleLayer(2) << StackLayer(same, same) << ReductionLayer("sum", (1, 4))
    layers <<= StridedSliceLayer((0, 0, 0), (0, 0, -1), shrink_axis_mask=3)
    network = (Stream() << InputLayer((1, 8, 2, 2), dynamic=(2, 3)) << layers).finalize()
    assert_same(network(np.ones((1, 8, 5, 3), np.float32)), np.full((9, 6, 1), 4, np.float32))


def test_a_dummy_gives_real_zeros(finalize):
    y = run(finalize, DummyLayer((2, 3)), np.ones(5, np.uint8), quantization=QuantizationInfo(0.5, 9))
    assert_same(y, np.full((2, 3), 9, np.uint8))


def test_print_shows_every_run_and_survives_the_mutators(finalize):
    file = io.StringIO()
    show = PrintLayer(file=file, name="twice")
    constant = ConstantLayer([5.0]) << PrintLayer(np.sum, file=file, name="constant")
    stream = build((2,), EltwiseLayer(show, show, "add"), EltwiseLayer(same, constant, "mul"))
    network = finalize(stream)
    assert all(stream.validate(**finalize.keywords))
    assert file.getvalue() == ""
    assert [network(floats(x)).tolist() for x in ([1, 2], [3, 4])] == [[10, 20], [30, 40]]
    lines = [f"twice: float32[2]\n{shown}\n" * 2 + "constant: float32[1]\n5.0\n" for shown in ("[1. 2.]", "[3. 4.]")]
    assert file.getvalue() == "".join(lines)


def test_print_goes_to_the_standard_output(capsys):
    build((0,), PrintLayer(name="empty")).finalize()(floats([]))
    assert capsys.readouterr().out == "empty: float32[0]\n[]\n"


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (ChannelShuffleLayer(4), "channels must be a multiple of 4, got 6"),
        (DepthToSpaceLayer(2), "channels must be a multiple of 4, got 6"),
        (DepthToSpaceLayer(1, "RCD"), "mode must be one of"),
        (ReorgLayer(2), "columns must be a multiple of 2, got 5"),
        (ReorgLayer(0), "block must be at least 1"),
        (StackLayer(same, SliceLayer([1], [3], [1])), "share one shape"),
        (StackLayer(same, axis=5), "axis 5 is out of range"),
        (StridedSliceLayer((1,), (2,), shrink_axis_mask=1), "shrunk axis 0 must be at most 0"),
        (StridedSliceLayer((0,), (1,), begin_mask=2), "begin_mask must be at most 1"),
        (StridedSliceLayer((0,), (1,), (0,)), "no step may be zero"),
        (SplitLayer([-1, -1], 1), "must fill 6"),
        (DummyLayer((-1,)), "at least 0"),
        (PrintLayer("message"), "transform must be a function"),
    ],
)
def test_mistakes(layer, message):
    with pytest.raises(GraphError, match=message):
        build((1, 6, 4, 5), layer)


@on_the_host
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize(
    ("dtype", "shape", "pads"),
    [
        ("float32", (3, 2, 61, 53), [(0, 0), (0, 0), (2, 1), (3, 2)]),
        ("uint8", (1, 5), [(2, 0), (0, 13)]),
        ("float16", (2, 4, 1), [(0, 0), (0, 0), (2, 2)]),
        ("int64", (3, 70), [(7, 7), (1, 0)]),
    ],
)
def test_planes_are_padded_in_one_pass(finalize, mode, dtype, shape, pads):
    x, options = sample(shape, dtype), {"constant_values": 3} if mode == "constant" else {}
    assert_same(run(finalize, PadLayer(pads, 3, mode=mode), x), np.pad(x, pads, mode, **options))


@on_the_host
def test_runs_that_are_copied_in_parts(finalize):
    x = sample((1_300_003,), "uint8")
    assert_same(run(finalize, SliceLayer((2,), (None,)), x), x[2:])
