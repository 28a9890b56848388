"""The variants of the product, attention and recurrence kernels that the cost models would not pick here."""

import numpy as np
import pytest
from opencl_support import Forcing, check, kernels_of
from sequence_support import with_inputs
from support import build, noise

from graphdsl import *
from graphdsl.backends.opencl import OpenCLBackend
from graphdsl.backends.opencl.tiles import Tile
from graphdsl.backends.opencl.warpgroups import WarpgroupTile
from graphdsl.nodes.recurrent import GRU

pytestmark = pytest.mark.parametrize("precision", ["float32", "float16"])


def check_variant(stream, file, precision, **fields):
    (compiled,) = kernels_of(check(stream, precision=precision, tuner=Forcing(file, **fields)), file)
    assert compiled.variant._asdict() == fields


@pytest.mark.parametrize(
    ("columns", "tile"),
    [
        (36, Tile(rows=2, vectors=1, down=8, across=8, steps=2, stages=2, slices=2, splits=2)),
        (19, Tile(rows=4, vectors=2, down=4, across=4, steps=2, stages=0, slices=1, splits=1)),
    ],
)
def test_products(precision, columns, tile):
    a, b = with_inputs(noise((2, 1, 9, 38)), noise((2, 38, columns)))
    check_variant(SubStream(a) << MatMulLayer(a, b), "convolution", precision, **tile._asdict())


@pytest.mark.parametrize(
    ("depth", "tile"),
    [
        (72, Tile(rows=4, vectors=2, down=16, across=8, steps=1, stages=3, slices=1, splits=1)),
        (37, Tile(rows=2, vectors=1, down=8, across=8, steps=2, stages=2, slices=2, splits=2)),
        (72, Tile(rows=2, vectors=2, down=8, across=4, steps=2, stages=0, slices=1, splits=1)),
        (200, WarpgroupTile(warpgroups=2, vectors=3, stages=4, splits=1)),
    ],
)
def test_products_that_suit_the_tensor_cores(precision, depth, tile, tiling):
    limits, dtype = OpenCLBackend("opencl").limits, np.dtype(precision)
    if isinstance(tile, WarpgroupTile) and not (limits.hopper and precision == "float16"):
        pytest.skip("only Hopper has these, for halves")
    a, b = with_inputs(noise((2, 1, 45, depth)).astype(dtype), noise((3, depth, 107)).astype(dtype))
    (compiled,) = kernels_of(
        check(SubStream(a) << MatMulLayer(a, b), None, precision, tuner=tiling(tile)), "convolution"
    )
    assert compiled.kernel.definitions["TENSOR_CORES"] == (limits.ptx and precision == "float16")


@pytest.mark.parametrize(("rows", "down", "across"), [(4, 4, 4), (1, 8, 8)])
def test_attention(precision, rows, down, across):
    query, key, value = with_inputs(noise((1, 19, 10)), noise((1, 35, 10)), noise((1, 35, 38)))
    stream = query << AttentionLayer(key, value, 2, mask=noise((19, 35)), causal=rows > 1)
    check_variant(stream, "attention", precision, rows=rows, down=down, across=across)


def lstm():
    options = {"direction": "bidirectional", "peepholes": True, "projection": 13, "lengths": np.int32([3, 1])}
    return build((2, 3, 4), LSTMLayer(9, **options))


def gru():
    weights = [noise(shape) / 3 for shape in ((1, 27, 4), (1, 27), (1, 27, 9))]
    stream, *_ = build((3, 2, 4), NodeLayer(GRU(reset_first=True), IdentityLayer(), *weights)).outputs()
    return stream


@pytest.mark.parametrize("cell", [lstm, gru])
@pytest.mark.parametrize(("across", "slices", "parts"), [(4, 4, 1), (4, 2, 4)])
def test_recurrence(precision, cell, across, slices, parts):
    check_variant(cell(), "recurrence", precision, across=across, slices=slices, parts=parts)
