"""Combinations of attributes and operators that ONNX's own cases leave out."""

from itertools import product

import numpy as np
import onnxruntime
import pytest

import graphdsl


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def node(operator, inputs, **attributes):
    written = ", ".join(f"{key} = {value!r}".replace("'", '"') for key, value in attributes.items())
    return f"y = {operator} <{written}> ({inputs})"


@pytest.fixture
def check(write_model, run_everywhere):
    def compare(nodes, x, opset=19, native=True, **constants):
        path = write_model(nodes, {"x": x}, constants, opset=opset)
        (expected,) = onnxruntime.InferenceSession(path).run(None, {"x": x})
        for results in run_everywhere(path, {"x": x}):
            np.testing.assert_allclose(results["y"], expected, rtol=0, atol=1e-4 * abs(expected).max(), strict=True)
        assert all(graphdsl.load(path).validate("cpu")) or not native, "part of the model runs in NumPy"

    return compare


AUTO_PADS = [{"auto_pad": mode} for mode in ("VALID", "SAME_UPPER", "SAME_LOWER")]
PADS = [{}, {"pads": [1, 1, 1, 1]}, {"pads": [2, 0, 1, 1]}]
WINDOWS = [
    *({"strides": strides, **pads} for strides, pads in product([[1, 1], [2, 2], [3, 2]], PADS + AUTO_PADS)),
    *({"strides": strides, "dilations": [2, 3], **pads} for strides, pads in product([[1, 1], [2, 1]], PADS)),
]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize(("kernel", "group"), [((3, 3), 1), ((1, 1), 1), ((2, 4), 2), ((3, 3), 18)])
def test_convolution(check, window, kernel, group):
    check(
        node("Conv", "x, w, b", group=group, **window),
        noise(2, 18, 9, 12),
        w=noise(36, 18 // group, *kernel),
        b=noise(36),
    )


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize(("kernel", "group"), [((3, 3), 1), ((4, 2), 2), ((3, 5), 6)])
def test_transposed_convolution(check, window, kernel, group):
    nodes = node("ConvTranspose", "x, w, b", group=group, **window)
    check(nodes, noise(2, 6, 5, 7), w=noise(6, 3, *kernel), b=noise(3 * group))


@pytest.mark.parametrize(
    ("kernel", "window"),
    [
        ((3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ((1, 1), {"strides": [3, 2], "output_padding": [2, 1]}),
        ((2, 2), {"strides": [2, 2], "pads": [5, 4, 0, 3]}),
        ((3, 3), {"strides": [2, 2], "output_shape": [10, 12]}),
    ],
    ids=str,
)
def test_transposed_convolution_cut_or_extended(check, kernel, window):
    check(node("ConvTranspose", "x, w, b", **window), noise(1, 4, 5, 7), w=noise(4, 5, *kernel), b=noise(5))


POOLS = [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})]


@pytest.mark.parametrize(
    "window", WINDOWS + [{"ceil_mode": 1, **window} for window in WINDOWS if "auto_pad" not in window], ids=str
)
@pytest.mark.parametrize(("operator", "options"), POOLS, ids=str)
def test_pool(check, operator, options, window):
    check(node(operator, "x", kernel_shape=[3, 2], **options, **window), noise(2, 19, 10, 11))


@pytest.mark.parametrize("window", [{"pads": [2, 1]}, {"strides": [2], "dilations": [2]}, AUTO_PADS[2]], ids=str)
@pytest.mark.parametrize(
    ("operator", "inputs"), [("Conv", "x, w"), ("ConvTranspose", "x, w"), ("MaxPool", "x"), ("AveragePool", "x")]
)
def test_one_spatial_axis(check, operator, inputs, window):
    check(node(operator, inputs, kernel_shape=[4], **window), noise(2, 5, 21), w=noise(5, 5, 4))


@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("size", [(12, 20), (3, 25), (1, 10), (6, 5)])
def test_resize_to_sizes(check, coordinates, mode, size):
    nodes = node("Resize", "x, , , sizes", mode=mode, coordinate_transformation_mode=coordinates)
    check(nodes, noise(2, 19, 6, 10), sizes=[2, 19, *size])


@pytest.mark.parametrize("coordinates", ["half_pixel", "half_pixel_symmetric", "asymmetric"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [(2.0, 2.0), (1.75, 0.7)])
def test_resize_by_scales(check, coordinates, mode, scales):
    nodes = node("Resize", "x, , scales", mode=mode, coordinate_transformation_mode=coordinates, nearest_mode="floor")
    check(nodes, noise(1, 3, 5, 10), scales=[1, 1, *scales])


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (7, 'y = Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]> (x)'),
        (9, "y = Upsample (x, scales)"),
        (10, 'y = Resize <mode = "linear"> (x, scales)'),
        (7, "y = Clip <min = -0.5> (x)"),
        (7, "y = Pad <pads = [0, 0, 1, -1, 0, 0, 2, 1], value = 1.5> (x)"),
        (7, "y = Slice <starts = [1, -3], ends = [100, -1], axes = [1, 3]> (x)"),
        (7, "a, y = Split <axis = 1, split = [1, 5]> (x)"),
        (7, "a = Unsqueeze <axes = [0, 3]> (x)  y = Squeeze <axes = [3]> (a)"),
        (7, "y, mask = Dropout <ratio = 0.5> (x)"),
        (7, "y = BatchNormalization <spatial = 1> (x, six, six, six, six)"),
        (11, "y = Softmax (x)"),
        (11, "y = ReduceSum <axes = [-1, 1], keepdims = 0> (x)"),
        (18, "y = GroupNormalization <num_groups = 2> (x, two, two)"),
    ],
)
def test_older_opsets(check, opset, nodes):
    check(nodes, noise(2, 6, 4, 4), opset, scales=[1.0, 1, 2, 3], six=abs(noise(6)), two=noise(2))


@pytest.mark.parametrize("exponent", [1, 2, 3, 7, 0.5, 1.5, 0.375, -1, -0.5, -2])
def test_power(check, exponent):
    check("y = Pow (x, exponent)", abs(noise(3, 37)) + 0.5, exponent=float(exponent))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = LogSoftmax (c)",
        "y = ArgMax <axis = 1, keepdims = 0> (c)",
        "a = Abs (c)  y = Pow (a, third)",
        "y = LRN <size = 3, alpha = 0.5, beta = 0.6> (c)",
        "above = Greater (c, third)  y = Where (above, c, x)",
        "r = Relu (c)  on = Cast <to = 9> (r)  mask = Cast <to = 1> (on)  y = Mul (mask, x)",
    ],
)
def test_numpy_steps_after_a_convolution(check, nodes):
    check(f"c = Conv (x, w)  {nodes}", noise(2, 5, 3, 4), 11, native=False, w=noise(5, 5, 1, 1), third=1 / 3)


@pytest.mark.parametrize(
    ("indices", "native"),
    [(-1, True), ([2, 1, 0], True), ([4, 1], True), ([[0, 1], [2, -2]], True), ([1, 1], False), ([0, 1, 3], False)],
)
def test_gather(check, indices, native):
    check("y = Gather <axis = 1> (x, indices)", noise(2, 5, 3), native=native, indices=indices)


def test_shape_arithmetic_is_folded(check):
    nodes = """
        shape = Shape (x)
        batch = Gather (shape, zero)
        rows = Unsqueeze (batch, zeros)
        size = Shape <start = 2> (x)
        real = Cast <to = 1> (size)
        halved = Mul (real, half)
        floored = Floor (halved)
        small = Cast <to = 7> (floored)
        target = Concat <axis = 0> (rows, rest, small)
        y = Reshape (x, target)
    """
    check(nodes, noise(2, 3, 4, 6), zero=0, zeros=[0], half=0.5, rest=[-1])


@pytest.mark.parametrize("size", [0, 1, 2, 7, 30])
def test_determinants_need_pivots(write_model, finalize, size):
    """Among them a singular matrix, and one that only reorders."""
    x = np.random.default_rng(size).standard_normal((2, 3, size, size))
    x[0, 0, :, :1], x[0, 1] = 0, np.random.default_rng(1).permutation(np.eye(size))
    actual = finalize(graphdsl.load(write_model("y = Det(x)", {"x": x})))(x)
    np.testing.assert_allclose(actual, np.linalg.det(x), rtol=1e-11, strict=True)


def test_a_determinant_may_pass_through_huge_products(write_model, finalize):
    x = np.array([np.diag(each) for each in ([1e200, -1e200, 1e-200, 1e-200], [np.inf, 1, 1, 1], [np.nan, 1, 1, 1])])
    actual = finalize(graphdsl.load(write_model("y = Det(x)", {"x": x})))(x)
    np.testing.assert_allclose(actual, [-1, np.inf, np.nan], rtol=1e-11)
