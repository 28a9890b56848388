"""Attention over halves on NVIDIA's tensor cores."""

import numpy as np
import pytest
from opencl_support import Forcing, check, kernels_of
from sequence_support import with_inputs
from support import noise

from graphdsl import *
from graphdsl.backends.opencl import OpenCLBackend


@pytest.fixture(autouse=True)
def _require_tensor_cores():
    if not OpenCLBackend("opencl").limits.ptx:
        pytest.skip("the device has no tensor cores")


def attention(queries, keys, depth, width, **options):
    """Two heads. The activations make the operands intermediate tensors, which are stored as halves."""
    operands = with_inputs(noise((2, queries, 2 * depth)), noise((2, keys, 2 * depth)), noise((2, keys, 2 * width)))
    query, key, value = (SubStream(each) << ActivationLayer("leaky_relu", a=0.9) for each in operands)
    return query << AttentionLayer(key, value, 2, **options)


def hiding_a_row(queries, keys):
    return (noise((queries, keys)) > -0.5) & (np.arange(queries) != 3)[:, None]


CASES = {
    "whole blocks": attention(64, 128, 64, 64),
    "remainders": attention(37, 197, 24, 40),
    "one query": attention(1, 9, 8, 8),
    "causal": attention(150, 150, 32, 16, causal=True),
    "added mask": attention(19, 70, 16, 56, mask=noise((19, 70))),
    "hidden row": attention(19, 70, 16, 16, mask=hiding_a_row(19, 70)),
}


@pytest.mark.parametrize(("warps", "block_keys"), [(1, 64), (3, 32), (8, 64)])
@pytest.mark.parametrize("case", CASES)
def test_variants(case, warps, block_keys):
    tuner = Forcing("tensor_attention", warps=warps, block_keys=block_keys)
    (compiled,) = kernels_of(check(CASES[case], precision="float16", tuner=tuner), "tensor_attention")
    assert compiled.variant == (warps, block_keys)


@pytest.mark.parametrize(
    ("depth", "precision", "file"),
    [
        (128, "float16", "tensor_attention"),
        (136, "float16", "attention"),
        (12, "float16", "attention"),
        (64, "float32", "attention"),
    ],
)
def test_which_heads_they_take(depth, precision, file):
    assert kernels_of(check(attention(20, 40, depth, depth), precision=precision), file)
