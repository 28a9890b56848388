"""At another size of a dynamic axis, a layer gives what it would if built for that size, or refuses."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument
from support import assert_close, build, noise

from docs.layer_samples import CODES, IMAGES, SECTIONS, TOKENS, Inputs, Sample
from graphdsl import *
from graphdsl.nodes import TensorInfo
from graphdsl.nodes.fixed_size import FixedSize
from graphdsl.quantization import synthetic_data_type
from graphdsl.testing import random_inputs

ELEMENTS = [
    *(TensorInfo((), dtype) for dtype in ("float32", "uint8", "int16", "int32")),
    TensorInfo((), "uint8", CODES),
]
SAMPLES = {layer.__name__: sample for section in SECTIONS.values() for layer, sample in section.items()} | {
    "state": Sample(lambda x, _: RNNLayer(4, hidden=x((2, 4))), shape=TOKENS),
    "heads": Sample(lambda x, _: AttentionLayer(IdentityLayer(), IdentityLayer(), 2), shape=TOKENS),
}

# A layer, the shape that it is built for, and one that its nodes alone would take.
MISFITS = {
    "scale": (ScaleLayer(), (2, 8, 3), (2, 1, 3)),
    "growing": (ScaleLayer(), (2, 1, 3), (2, 8, 3)),
    "bias": (ScaleLayer(2, np.arange(8)), (2, 8, 3), (2, 1, 3)),
    "prelu": (PReluLayer(), (2, 8, 3), (2, 1, 3)),
    "yuv": (NormalizePlanarYUVLayer([1, 2, 3], [4, 5, 6]), (2, 3, 4), (2, 1, 4)),
    "yolo": (YOLOLayer(3), (2, 8, 3), (2, 1, 3)),
    "norm": (LayerNormalizationLayer(), (2, 8), (2, 1)),
    "two axes": (LayerNormalizationLayer(axis=1, weights=False, bias=False), (2, 3, 4), (2, 4, 3)),
    "step": (LSTMLayer(4), (2, 8), (2, 4)),
}


@dataclass(frozen=True)
class DynamicInputs(Inputs):
    """Every axis is dynamic. `shapes` replaces the samples' own, by the input's place."""

    shapes: dict

    def __call__(self, shape=IMAGES, dtype=None, quantization=None):
        like = TensorInfo((), dtype, quantization) if dtype else self.elements
        shape = self.shapes.get(len(self.stream.graph.input_tensors), shape)
        return SubStream(self.stream) << dynamic_input(shape, like.dtype, like.quantization)


def dynamic_input(shape, dtype="float32", quantization=None):
    return InputLayer(shape, dtype, quantization=quantization, dynamic=range(len(shape)))


def dynamic(shape, *layers):
    return Stream(weights=RandomWeights(0)) << dynamic_input(shape) << list(layers)


def built(sample, elements, shapes):
    inputs = DynamicInputs(Stream(weights=RandomWeights(0)), elements, shapes)
    stream = inputs(sample.shape)
    for output in (stream << sample.make(replace(inputs, stream=stream), next(iter(sample.options)))).outputs():
        output << OutputLayer()
    return stream


def first_that_builds(sample):
    for elements in ELEMENTS:
        try:
            return built(sample, elements, {}), elements
        except GraphError:
            continue
    raise AssertionError("the sample takes none of the types")


def other_shapes(shapes):
    """One axis of one input at a time, and then every axis that has the same size."""
    yield shapes
    for place, shape in shapes.items():
        for axis, old in enumerate(shape):
            for new in {1, old + 1, 2 * old} - {old}:
                yield shapes | {place: (*shape[:axis], new, *shape[axis + 1 :])}
                yield {key: tuple(new if size == old else size for size in each) for key, each in shapes.items()}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_layer_answers_as_one_built_afresh_or_refuses(name):
    stream, elements = first_that_builds(SAMPLES[name])
    network, answered = stream.finalize("reference", mutators=[]), 0
    for shapes in other_shapes({place: x.shape for place, x in enumerate(network.inputs.values())}):
        ends = Stream()
        for x, shape in zip(network.inputs.values(), shapes.values(), strict=True):
            ends << dynamic_input(shape, x.dtype, x.quantization) << OutputLayer()
        inputs = {key: (x > np.median(x)).astype(x.dtype) for key, x in random_inputs(ends).items()}  # valid as indices
        try:
            actual = network.run(inputs)
        except GraphError:
            continue
        expected = built(SAMPLES[name], elements, shapes).finalize("reference", mutators=[]).run(inputs)
        for key, wanted in expected.items():
            np.testing.assert_array_equal(actual[key], wanted, strict=True, err_msg=str(shapes))
        answered += 1
    assert answered


@pytest.mark.parametrize("case", MISFITS)
def test_a_size_that_a_layer_was_built_for_stays_fixed(case, tmp_path):
    layer, shape, misfit = MISFITS[case]
    stream, larger_batch = dynamic(shape, replace(layer, name="mine")), noise((5, *shape[1:]))
    stream.export(path := tmp_path / "model.onnx")
    expected = dynamic(larger_batch.shape, replace(layer, name="mine")).finalize()(larger_batch)
    for network in stream.finalize(), load(path).finalize():
        assert_close(network(larger_batch), expected)
        with pytest.raises(GraphError, match=r"'mine.input': the layer was built for size \d on axis 1, got shape"):
            network(noise(misfit))
    session = onnxruntime.InferenceSession(path)
    assert_close(session.run(None, {"input": larger_batch})[0], expected)
    with pytest.raises((Fail, InvalidArgument), match="Split"):
        session.run(None, {"input": noise(misfit)})


@pytest.mark.parametrize("case", MISFITS)
def test_a_stream_cannot_be_appended_at_a_size_that_its_layers_refuse(case):
    layer, shape, misfit = MISFITS[case]
    with pytest.raises(GraphError, match="was built for size"):
        build(misfit) << build(shape, layer)


@pytest.mark.parametrize("layer", [ScaleLayer(), PReluLayer(), BatchNormalizationLayer()])
def test_sizes_stay_fixed_through_quantising(layer, tmp_path):
    stream = quantize(dynamic((2, 8, 3), ActivationLayer("tanh"), layer), [noise((2, 8, 3))])
    stream.export(tmp_path / "model.onnx")
    networks = stream.finalize(), load(tmp_path / "model.onnx").finalize()
    np.testing.assert_array_equal(*(network(noise((5, 8, 3))) for network in networks))
    for network in networks:
        with pytest.raises(GraphError, match="was built for size 8 on axis 1"):
            network(noise((2, 1, 3)))


def test_a_loaded_model_with_free_sizes_takes_such_layers(tmp_path):
    model = """<ir_version: 9, opset_import: ["": 19]> model (float[n, 4] x) => (float[n, 4] y) { y = Relu (x) }"""
    onnx.save(onnx.parser.parse_model(model), tmp_path / "model.onnx")
    layers, x = [ScaleLayer([1, 2, 3, 4]), LayerNormalizationLayer(weights=[4, 3, 2, 1])], noise((3, 4))
    stream = load(tmp_path / "model.onnx") << layers
    assert all(stream.validate())
    stream.export(tmp_path / "longer.onnx")
    for each in stream, load(tmp_path / "longer.onnx"):
        assert all(each.validate())
        assert_close(each.finalize()(x), build(x.shape, ActivationLayer("relu"), layers).finalize()(x))


def test_quantising_a_graph_of_concrete_sizes_adds_no_check():
    network = build((2, 8, 3), BatchNormalizationLayer()).finalize(mutators=[synthetic_data_type])
    assert not any(isinstance(node, FixedSize) for node in network.graph)


def test_one_value_for_all_channels_suits_any_number():
    x = noise((2, 5, 3))
    assert_close(dynamic((2, 8, 3), ScaleLayer(2, [1])).finalize()(x), 2 * x + 1)


def test_a_size_that_earlier_weights_fix_is_not_checked_again():
    residual = EltwiseLayer(IdentityLayer(), FullyConnectedLayer(5, flatten=False), "add")
    stream = dynamic((1, 3, 5, 5), ConvolutionLayer(4, 1), PReluLayer(), ScaleLayer(), residual)
    assert not any(isinstance(node, FixedSize) for node in (stream << LayerNormalizationLayer()).graph)


def test_a_single_filter_does_not_fix_what_it_is_broadcast_against():
    gate = ReductionLayer("mean", 1) << ConvolutionLayer(1, 1)
    stream = dynamic((1, 1, 2, 2), EltwiseLayer(gate, IdentityLayer(), "mul"), ScaleLayer())
    with pytest.raises(GraphError, match="was built for size 1 on axis 1"):
        stream.finalize()(noise((1, 2, 2, 2)))


def test_the_check_leaves_no_trace_in_a_plan_or_a_file_of_fixed_sizes(tmp_path):
    stream = build((2, 8, 3), ScaleLayer(bias=False))
    stream.export(tmp_path / "model.onnx")
    assert not any(isinstance(node, FixedSize) for node in stream.finalize(mutators=[]).graph)
    assert {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node} == {"Constant", "Reshape", "Mul"}
