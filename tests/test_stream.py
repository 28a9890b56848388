"""Building graphs with `<<`, and calling networks."""

import re
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest
from support import assert_close, build, floats, noise

from graphdsl import *
from graphdsl.nodes import Node

relu, same = ActivationLayer("relu"), IdentityLayer()


def run(stream, *inputs):
    return stream.finalize()(*inputs)


def test_the_stream_describes_its_tail():
    stream = Stream("s", weights=RandomWeights())
    assert stream << InputLayer((1, 3, 8, 8)) << ConvolutionLayer(4, 3) is stream
    assert (stream.shape, stream.dtype) == ((1, 4, 6, 6), np.float32)
    assert isinstance(stream.graph, nx.MultiDiGraph)


def test_layers_compose_flat():
    a, b, c = relu, FlattenLayer(), SoftmaxLayer()
    assert ((a << b) << (c << [a, [b]])).flattened() == (a, b, c, a, b)
    assert ([a, b] << c).flattened() == (a, b, c)


def test_layers_are_immutable():
    starts, weights = [1], np.ones((1, 1), np.float32)
    layers = SliceLayer(starts, [2]) << FullyConnectedLayer(1, weights=weights)
    starts[0], weights[0] = 0, 5
    assert run(build((3,), layers), floats([1, 2, 3])) == [2]
    with pytest.raises(AttributeError):
        relu.function = "tanh"


def test_substreams_keep_a_point_and_add_inputs():
    stream = build((2,))
    skip, other = SubStream(stream), SubStream(stream) << InputLayer((2,), name="other")
    stream << relu << EltwiseLayer(same, skip, "add") << OutputLayer(name="z") << EltwiseLayer(other, same, "sub")
    network = (stream << OutputLayer(name="a")).finalize()
    z, a = network(floats([-1, 2]), floats([10, 10]))
    assert (z.tolist(), a.tolist()) == ([-1, 4], [11, 6])
    assert list(network.run({"other": a, "input": z})) == ["z", "a"]


def test_lambda_sees_the_shape():
    halve = LambdaLayer(lambda s: s << SliceLayer([0], [s.shape[0] // 2]))
    assert run(build((4,), halve), floats(range(4))).tolist() == [0, 1]


def test_appending_a_stream_copies_it():
    model = build((2,), EltwiseLayer(same, [1, 2], "add"))
    stream = build((2,), relu) << model << model
    assert run(stream, floats([-1, 1])).tolist() == [2, 5]
    assert run(model, floats([-1, 1])).tolist() == [0, 3]


def test_finalize_leaves_the_stream_alone():
    stream = build((1, 3, 4, 4), ConvolutionLayer(4, 1), BatchNormalizationLayer(), relu)
    nodes, edges, x = list(stream.graph), list(stream.graph.edges), noise((1, 3, 4, 4))
    network = stream.finalize()
    assert (list(stream.graph), list(stream.graph.edges)) == (nodes, edges)
    assert len(network.graph) < len(nodes)
    assert_close(network(x), stream.finalize("reference")(x))


def test_an_image_is_one_sample_to_a_fully_connected_layer():
    assert build((1, 1, 2, 3), FullyConnectedLayer(5)).shape == (1, 5)
    assert build((1, 1, 2, 3), FullyConnectedLayer(5, flatten=False)).shape == (1, 1, 2, 5)


MISTAKES = [
    (ConvolutionLayer(4, 9, name="big"), "ConvolutionLayer 'big': a window spanning (9, 9) does not fit"),
    (ConvolutionLayer(4, 3, groups=4), "groups must divide the 6 input channels and the 4 filters, got 4"),
    (ConvolutionLayer(4, 3, stride=0), "must be at least 1, got 0"),
    (ConvolutionLayer(4, 3, padding=(1, 2, 3)), "(top, left, bottom, right), got (1, 2, 3)"),
    (ConvolutionLayer(4, 3, padding="full"), "padding must be one of 'same', 'same_lower', 'valid', got 'full'"),
    (ConvolutionLayer(4, 3, method="fft"), "got 'fft'"),
    (ConvolutionLayer(4.5, 3), "filters must be an integer, got 4.5"),
    (ConvolutionLayer(2**40, 3), "at most 8 axes and 2147483647 elements"),
    (ConvolutionLayer(4, 1, padding=2**20), "at most 8 axes and 2147483647 elements"),
    (ConvolutionLayer(4, 1, weights=np.ones((4, 5, 1, 1))), "must have shape (4, 6, 1, 1), got (4, 5, 1, 1)"),
    (BatchNormalizationLayer(-1), "epsilon must be finite and not negative, got -1"),
    (ActivationLayer("rellu"), "got 'rellu'"),
    (ActivationLayer("relu", a=6), "takes no parameter a"),
    (ActivationLayer("lu_bounded_relu", 0, 6), "a is the upper bound, so it must be at least 6.0, got 0.0"),
    (SoftmaxLayer(beta=10**400), "beta is too large for a float"),
    (NormalizationLayer(alpha=np.nan), "alpha must be finite, got nan"),
    (QuantizationLayer(QuantizationInfo([1] * 6, axis=1)) << PadLayer([(1, 1)], axes=[2]), "quantised per axis"),
    (ReshapeLayer((1, 6, 2, 2, 2, 2, 2, 2)) << ChannelShuffleLayer(2), "at most 8 axes"),
    (ResizeLayer(like=same, axes=np.array([2, 3])), "axes must be a sequence"),
    (ResizeLayer(np.array([2, 3]), like=same), "got like beside [2 3]"),
    (CastLayer("uint8") << GaussianPyramidLayer(2, border=np.ones(2)), "border must be one of"),
    (PoolingLayer("max", 2, ceil_mode="False"), "ceil_mode must be a bool, got 'False'"),
    (ConvolutionLayer(4, 1, quantization=np.ones(4)), "quantization must be a QuantizationInfo, got array"),
    (PoolingLayer("max", 2, padding=2), "pads must be smaller than the window"),
    (EltwiseLayer(same, np.ones(5), "add"), "shapes (1, 6, 8, 8) and (5,) do not broadcast"),
    (EltwiseLayer(same, "one", "add"), "must be an array of numbers"),
    (EltwiseLayer(same, 1, "pow"), "got 'pow'"),
    (EltwiseLayer(InputLayer((1,), "uint64"), InputLayer((1,), "int8"), "add", dtype="int64"), "no integer type"),
    (EltwiseLayer(InputLayer((1,), "uint8"), 300, "add"), "uint8 cannot hold 300"),
    (EltwiseLayer(same, build((1,)), "add"), "belongs to another graph"),
    (ConcatLayer(same, PoolingLayer("avg"), axis=1), "shapes may differ only on axis 1"),
    (ConcatLayer(axis=1), "at least one operand"),
    (ReshapeLayer((5, -1)), "cannot reshape (1, 6, 8, 8)"),
    (PermuteLayer((0, 1, 1, 2)), "axes must be distinct"),
    (SliceLayer((0,), (1,), steps=(0,)), "no step may be zero"),
    (SliceLayer(0, 1), "starts must be a sequence"),
    (SplitLayer(4, axis=1), "cannot split axis 1"),
    (SplitLayer(2, axis=1) << relu, "pick one from `stream.outputs()`"),
    (PadLayer([1, 1]), "for each of 4 axes"),
    (SliceLayer((0,), (0,), (2,)) << PadLayer([(1, 0)], axes=[2], mode="reflect"), "too short to pad"),
    (SoftmaxLayer(4), "axis 4 is out of range for a tensor of rank 4"),
    (InputLayer((1,), name="input"), "there is an input called 'input' already"),
    (InputLayer((1, -1)), "must be at least 0, got -1"),
    (InputLayer((1,), "complex64"), "got 'complex64'"),
    (OutputLayer(name="y") << OutputLayer(name="y"), "there is an output called 'y' already"),
    (LambdaLayer(lambda s: None), "must return a stream, got None"),
    (ConvolutionLayer, "takes a layer"),
]  # fmt: skip


@pytest.mark.parametrize(("layer", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_explained_and_adds_nothing(layer, message):
    stream = build((1, 6, 8, 8))
    nodes, tail = list(stream.graph), stream.tail
    with pytest.raises(GraphError, match=re.escape(message)):
        stream << [relu, layer]
    assert (list(stream.graph), stream.tail) == (nodes, tail)


def test_the_stream_being_extended_is_no_operand():
    stream = build((2,))
    skip = stream << relu
    with pytest.raises(GraphError, match=r"SubStream.*IdentityLayer"):
        stream << EltwiseLayer(same, skip, "add")


def test_every_layer_must_reach_an_output():
    stream = build((2,))
    SubStream(stream) << ActivationLayer("relu", name="stray")
    with pytest.raises(GraphError, match="'stray' reaches no output"):
        stream.finalize()
    with pytest.raises(GraphError, match="begin with an InputLayer"):
        Stream().finalize()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "tpu"}, "target must be one of .*'reference'.* got 'tpu'"),
        ({"target": "avx2" if "neon" in available_targets() else "neon"}, "this processor cannot run"),
        ({"threads": 0}, "threads must be at least 1, got 0"),
        ({"precision": "int4"}, "must be one of 'float32'.*, got 'int4'"),
        ({"thread": 2}, "no option 'thread'; it takes threads, precision"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(GraphError, match=message):
        build((2,), relu).finalize(**options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda network: network(noise((2, 4))), "input 'input' must have shape (2, 3), got (2, 4)"),
        (lambda network: network(noise(6)), "must have shape (2, 3), got (6,)"),
        (lambda network: network(np.ones((2, 3))), "must have dtype float32, got float64"),
        (lambda network: network(np.ones((2, 3), ">f4")), "must have dtype float32, got >f4"),
        (lambda network: network(None), "must have dtype float32, got object"),
        (lambda network: network([[1], [1, 2]]), "expected an array"),
        (lambda network: network(), "expected 1 inputs ['input'], got 0"),
        (lambda network: network.run({"x": noise((2, 3))}), "expected the inputs ['input'], got ['x']"),
        (lambda network: network.run(noise((2, 3))), "expected a mapping"),
    ],
)
def test_wrong_inputs(finalize, call, message):
    with pytest.raises(GraphError, match=re.escape(message)):
        call(finalize(build((2, 3), relu)))


def test_validate_says_what_falls_back_to_numpy():
    @dataclass(frozen=True, eq=False)
    class Mirror(Node):
        def infer(self, x):
            return x

        def reference(self, x):
            return x[::-1]

    stream = build((2, 3), PadLayer([0, 1, 0, 1]), Mirror(name="r"))
    (fallback,) = [support for support in stream.validate("cpu") if not support]
    assert fallback.node.name == "r"
    assert "no function for Mirror" in fallback.reason
    assert all(stream.validate("reference"))
