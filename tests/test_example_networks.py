import json
from pathlib import Path

import numpy as np
import pytest
from example_support import checkpoint
from support import assert_close

from examples import SAMPLE
from examples.networks import detr, ssd, yolo
from examples.networks.blocks import images
from examples.networks.mobilenet import float_unit
from examples.registry import EXAMPLES
from graphdsl import OutputLayer, RandomWeights, available_targets
from graphdsl.command.inputs import noise_for
from graphdsl.command.photos import read_photo
from graphdsl.mutators import DEFAULT_MUTATORS
from graphdsl.nodes import Convolution, FullyConnected
from graphdsl.quantization import synthetic_data_type

DATA = Path(__file__).parent / "data"
SIZES = json.loads((DATA / "network_sizes.json").read_text())
BACKENDS = [target for target in ("cpu", "opencl") if target in available_targets()]


class Zeros(RandomWeights):
    def make(self, key, shape):
        return np.zeros(shape, np.float32)


@pytest.mark.parametrize("target", BACKENDS)
@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_matches_the_reference_with_no_fallback(name, target):
    stream = EXAMPLES[name].build_small(batch=2)
    reference = stream.finalize("reference", mutators=[])
    inputs = noise_for(reference.inputs)
    expected = reference.run(inputs)
    first, second = next(iter(expected.values())).astype(float)
    assert abs(first - second).max() > 0.01 * abs(first).max(), "the input fades out, so early layers go unchecked"
    network = stream.finalize(target)
    assert network.summary().fallbacks == []
    for key, actual in network.run(inputs).items():
        assert_close(actual, expected[key])


@pytest.mark.parametrize("target", BACKENDS)
def test_vgg16_runs_in_8_bits_through_the_synthetic_pass(target):
    stream, mutators = EXAMPLES["vgg16"].build_small(), [synthetic_data_type, *DEFAULT_MUTATORS]
    reference, network = (stream.finalize(each, mutators=mutators) for each in ("reference", target))
    inputs = noise_for(network.inputs)
    logits = network.run(inputs)["logits"]
    assert 10 < len(np.unique(logits)) <= 256
    np.testing.assert_array_equal(logits, reference.run(inputs)["logits"])
    assert network.summary().fallbacks == []


@pytest.mark.filterwarnings("error:no layer")
@pytest.mark.parametrize("name", [name for name, example in EXAMPLES.items() if example.repository])
def test_a_pretrained_network_gives_the_results_of_pytorch(name):
    example, stored = EXAMPLES[name], np.load(DATA / "expected_logits.npz")
    stream = example.build(checkpoint(name), size=(160, 240) if name == "detr" else (224, 224))
    network = stream.finalize()
    image = example.preprocessing.as_input(read_photo(SAMPLE), network.inputs["image"])
    for key, actual in network.run({"image": image}).items():
        expected = stored[name if key == "logits" else f"{name}.{key}"]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3 * abs(expected).max(), strict=True)


@pytest.mark.parametrize("name", SIZES)
def test_a_network_has_the_weights_and_the_arithmetic_of_its_twin_in_pytorch(name):
    graph = EXAMPLES[name].build(Zeros()).graph
    products = [node for node in graph if isinstance(node, Convolution | FullyConnected)]
    filters, results = [graph.inputs(n)[1].info for n in products], [graph.outputs(n)[0].info for n in products]
    multiply_adds = sum(y.size * w.size // w.shape[0] for w, y in zip(filters, results, strict=True))
    assert [sum(w.size for w in filters), multiply_adds] == SIZES[name]


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("alexnet", [(1, 1000)]),
        ("lenet", [(4, 10)]),
        ("inception_resnet_v1", [(1, 128)]),
        ("edsr", [(1, 3, 1280, 720)]),
        ("yolov3", [(1, 255, side, side) for side in (19, 38, 76)]),
        ("ssd_mobilenet", [(1, 100, 7), (1,)]),
        ("deepspeech_v0_4_1", [(1, 16, 29), (1, 2048), (1, 2048)]),
    ],
)
def test_the_outputs_at_full_size(name, shapes):
    assert [y.shape for y in EXAMPLES[name].build(Zeros()).graph.output_tensors.values()] == shapes


def test_deepspeech_goes_on_from_the_state_that_it_gave():
    build = EXAMPLES["deepspeech_v0_4_1"].build
    whole, half = (build(RandomWeights(), steps=steps, width=16).finalize() for steps in (4, 2))
    features, *state = noise_for(whole.inputs).values()
    early, *middle = half(features[:, :2], *state)
    late, *_ = half(features[:, 2:], *middle)
    assert_close(np.hstack([early, late]), whole(features, *state)[0])


def test_ssd_has_1917_anchors_from_the_finest_map_to_the_whole_image():
    stream = images("ssd", Zeros(), 1, (300, 300))
    stream << OutputLayer(name="unused")
    maps = ssd.feature_maps(stream, float_unit)
    anchors = (stream << ssd.anchors(maps) << OutputLayer()).finalize("reference")(np.zeros((1, 3, 300, 300), "f"))[1]
    assert anchors.shape == (1917, 4)
    np.testing.assert_allclose(anchors[4], [0.5 / 19, 1.5 / 19, 0.2 / 2**0.5, 0.2 * 2**0.5], atol=1e-6)
    np.testing.assert_allclose(anchors[-6], [0.5, 0.5, 0.95, 0.95], atol=1e-6)


def test_yolo_places_a_box_by_its_cell_and_its_anchor():
    heads = {f"stride{s}": np.zeros((1, 3, 85, 128 // s, 256 // s), np.float32) for s in (32, 16, 8)}
    heads["stride16"][0, 1, :5, 3, 10] = 0.5, 0.25, np.log(0.5), 0, 0.9
    heads["stride16"][0, 1, 5 + 7, 3, 10] = 0.5
    boxes, classes, scores = yolo.detections({name: h.reshape(1, 255, *h.shape[3:]) for name, h in heads.items()})
    np.testing.assert_allclose(boxes * (256, 128, 256, 128), [[168 - 15.5, 52 - 22.5, 168 + 15.5, 52 + 22.5]], 1e-5)
    assert (classes.tolist(), scores.tolist()) == ([7], [pytest.approx(0.45)])


@pytest.mark.parametrize(("photo", "size"), [((480, 640), (800, 1066)), ((3000, 1000), (1333, 444))])
def test_detr_keeps_the_shape_of_a_photo(photo, size):
    assert detr.size_for(photo) == size
