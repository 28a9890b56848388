"""precision="bfloat16" and "float16", on the extensions that have them."""

import numpy as np
import pytest
from support import build, noise, steps_of

from graphdsl import *

TOLERANCES = {"bfloat16": 3e-2, "float16": 1e-2}
PRECISIONS = {"avx512_bf16": "bfloat16", "neon_bf16": "bfloat16", "neon_fp16": "float16"}
CASES = {
    "pointwise": ((2, 33, 5, 7), ConvolutionLayer(70, 1), ActivationLayer("silu")),
    "strided": ((2, 64, 9, 8), ConvolutionLayer(32, 3, 2, 1), ActivationLayer("relu")),
    "residual": ((1, 49, 6, 6), EltwiseLayer(ConvolutionLayer(49, 1), IdentityLayer(), "add")),
    "groups": ((1, 70, 4, 4), ConvolutionLayer(64, 3, padding=1, groups=2, method="direct")),
    "deep": ((3, 5000), FullyConnectedLayer(40)),
    "all of one sign": ((1, 4608), ActivationLayer("abs"), FullyConnectedLayer(32, weights=np.full((32, 4608), 0.1))),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("extension", [name for name in PRECISIONS if name in available_targets()])
def test_half_floats_are_used_only_on_request(extension, case):
    stream, precision = build(*CASES[case]), PRECISIONS[extension]
    x = noise(CASES[case][0])
    network, expected = stream.finalize(extension, precision=precision), stream.finalize("reference")(x)
    assert "HalfFunction" in steps_of(network)
    assert "HalfFunction" not in steps_of(stream.finalize(extension))
    np.testing.assert_allclose(network(x), expected, rtol=0, atol=TOLERANCES[precision] * np.abs(expected).max())


def test_a_precision_that_the_target_lacks_is_refused():
    with pytest.raises(GraphError, match="on the target 'generic' must be one of 'float32', got 'bfloat16'"):
        build((2,)).finalize("generic", precision="bfloat16")
