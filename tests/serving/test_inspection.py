"""Workloads, debugging, kept tensors, summaries, profiles and pictures."""

import gc
import json
import pickle
import weakref
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import assert_close, build, noise

from graphdsl import *
from graphdsl.nodes import Constant, Node, trace

SHAPE = (1, 3, 10, 10)
X = noise(SHAPE)
ODD_NAMES = ['<script>alert("x")</script>', "a &amp; b \\N \\", "{a|b} */ ];", "größe\n\x1b[2J\0", "a+b"]


@dataclass(frozen=True)
class Reverse(Node):
    def infer(self, x):
        return x

    def reference(self, x):
        return x[..., ::-1]


def network_of(*extra):
    return Stream("demo", weights=RandomWeights(1)) << [
        InputLayer(SHAPE, name="x"),
        ConvolutionLayer(8, 3, name="conv") << ActivationLayer("relu", name="relu"),
        PoolingLayer("max", 2, 2, name="pool"),
        *extra,
        ConvolutionLayer(4, 1, name="head"),
    ]


def values_of(stream):
    return {
        tensor.node.name: value for tensor, value in trace(stream.finalize("reference", mutators=[]).graph, {"x": X})
    }


def test_workloads_describe_the_plan(backend):
    first, second = (network_of().finalize(backend).workloads for _ in range(2))
    assert [(w.id, w.layers) for w in first[:3]] == [(0, ("conv", "relu")), (1, ("pool",)), (2, ("head",))]
    assert [(w.id, w.kernel) for w in first] == [(w.id, w.kernel) for w in second]
    conv = first[0]
    shapes = [[info.shape for info in infos] for infos in (conv.inputs, conv.weights, conv.outputs)]
    assert shapes == [[SHAPE], [(8, 3, 3, 3), (8,)], [(1, 8, 8, 8)]]
    assert (conv.flops, conv.is_fallback) == (8 * 8 * 8 * (2 * 27 + 1), False)


def test_a_workload_runs_alone(any_target):
    values, (conv, pool, *_) = values_of(network_of()), network_of().finalize(any_target).workloads
    assert_close(conv(X), values["relu"])
    assert_close(pool(values["relu"]), values["pool"])
    with pytest.raises(GraphError, match="must have shape"):
        pool(X)


def test_the_callback_sees_every_step_in_the_users_layout(any_target):
    stream, seen = network_of(Reverse(name="mine")), []
    network, values = stream.finalize(any_target), values_of(stream)
    results = network.run({"x": X}, debug=lambda workload, outputs: seen.append((workload, outputs, network(-X))))
    assert [workload.id for workload, *_ in seen] == [workload.id for workload in network.workloads]
    for workload, (output,), _ in seen:
        assert_close(output, values[workload.layers[-1] if workload.layers[-1] in values else "head"])
    np.testing.assert_array_equal(results["output"], network(X))


@pytest.mark.parametrize("shape", [(1, 8), (2, 5, 8)])
def test_a_step_has_its_layers_shapes_whatever_kernel_computes_it(any_target, shape):
    """A fully connected layer runs as a convolution over a transposed view."""
    network = build(shape, FullyConnectedLayer(6), ActivationLayer("relu")).finalize(any_target)
    (workload,), x, seen = network.workloads, noise(shape), []
    (y,) = network.run(dict.fromkeys(network.inputs, x), debug=lambda _, outputs: seen.extend(outputs)).values()
    shapes = [[info.shape for info in infos] for infos in (workload.inputs, workload.weights, workload.outputs)]
    assert shapes == [[shape], [(6, 8), (6,)], [y.shape]]
    for result in *seen, workload(x):
        np.testing.assert_array_equal(result, y, strict=True)
        assert result.flags.c_contiguous


def test_a_callback_that_raises_leaves_the_network_usable(any_target):
    network = network_of().finalize(any_target)
    with pytest.raises(ZeroDivisionError):
        network.run({"x": X}, debug=lambda *_: 1 / 0)
    assert_close(network(X), values_of(network_of())["head"])


def test_kept_tensors_are_further_outputs(any_target):
    stream = network_of()
    results = stream.finalize(any_target, keep=["conv", "pool", "x"]).run({"x": X})
    assert list(results) == ["output", "conv", "pool", "x"]
    for name in "conv", "pool", "x":
        assert_close(results[name], values_of(stream)[name])
    assert list(stream.finalize(any_target).outputs) == ["output"]


def test_a_layer_with_several_results_keeps_them_all():
    stream = build((4,), SplitLayer(2, name="halves"))
    stream.outputs()[0] << OutputLayer(name="first")
    _, *halves = stream.finalize(keep=["halves"])(np.float32([1, 2, 3, 4]))
    assert np.array(halves).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("appended", [False, True])
def test_layers_that_share_a_name_keep_a_result_each(appended):
    layer, x = SoftmaxLayer(beta=2, name="same"), noise((2, 4))  # of two nodes
    stream = build(x.shape, layer, layer, layer)
    results = (build(x.shape) << stream if appended else stream).finalize(keep=["same"]).run({"input": x})
    assert list(results) == ["output", "same:0", "same:1", "same:2"]
    for count in 1, 2, 3:
        assert_close(results[f"same:{count - 1}"], build(x.shape, [layer] * count).finalize()(x))


def test_a_layer_of_several_nodes_keeps_one_result():
    stream = build(SHAPE, NormalizePlanarYUVLayer([1, 2, 3], 2, name="mine"), dtype="uint8")
    assert list(stream.finalize(keep=["mine"]).outputs) == ["output", "mine"]


@pytest.mark.parametrize(("keep", "message"), [(["cnov"], "nearest names are .'conv'"), ("conv", "a list")])
def test_an_unknown_layer_cannot_be_kept(keep, message):
    with pytest.raises(GraphError, match=message):
        network_of().finalize(keep=keep)


def test_summaries_count_and_name_fallbacks(backend):
    stream = network_of(Reverse(name="mine"))
    for summary in stream.summary(backend), stream.finalize(backend).summary():
        assert (summary.parameters, summary.weight_bytes) == (8 * 28 + 4 * 9, 4 * 260)
        assert summary.flops == 512 * 55 + 128 * 4 + 128 + 64 * 16
        assert summary.fallbacks == ["mine"]
        assert "float32[1, 8, 4, 4]" in str(summary)
        assert json.loads(json.dumps(summary.as_dict()))["flops"] == summary.flops


def test_shared_weights_count_once():
    assert build((1, 4), [FullyConnectedLayer(4, name="same")] * 3).summary().parameters == 20


def test_a_profile_covers_every_step_and_saves_as_a_trace(any_target, tmp_path):
    network = network_of(Reverse(name="mine")).finalize(any_target)
    profile = network.profile(runs=3)
    profile.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [workload.name for workload in network.workloads]
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)
    assert profile.steps[0].gflops * profile.steps[0].seconds * 1e9 == pytest.approx(network.workloads[0].flops)
    assert "conv+relu" in str(profile)


@pytest.mark.parametrize("report", ["profile", "summary", "picture"])
def test_a_held_report_keeps_no_weights_and_pickles(any_target, report):
    with network_of().finalize(any_target) as network:
        weights = [weakref.ref(node.value) for node in network.graph if isinstance(node, Constant)]
        held = getattr(network, report)()
    gc.collect()
    assert [weight() for weight in weights] == [None] * 4
    copy = pickle.loads(pickle.dumps(held))
    assert copy.dot == held.dot if report == "picture" else (str(copy), copy.as_dict()) == (str(held), held.as_dict())


def test_a_profiles_workload_runs_until_the_network_is_closed(backend):
    with network_of().finalize(backend) as network:
        workload = network.profile(runs=1).steps[0].workload
        assert_close(workload(X), values_of(network_of())["relu"])
        with pytest.raises(GraphError, match="can no longer run"):
            pickle.loads(pickle.dumps(workload))(X)
    with pytest.raises(GraphError, match="can no longer run"):
        workload(X)


def test_a_network_without_steps_has_empty_tables(backend):
    network = (Stream() << InputLayer((0,))).finalize(backend)
    assert "0 steps" in str(network.profile())
    assert "FLOPs: 0" in str(network.summary())


def test_a_picture_shows_the_graph_before_and_after(tmp_path):
    network_of().finalize().picture().save(tmp_path / "graph.svg")
    texts = list(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())
    assert {"As written", "conv", "relu", "After the mutators", "conv+relu"} <= set(texts)
    assert "<svg" in network_of()._repr_svg_()
    with pytest.raises(GraphError, match="suffix"):
        network_of().picture().save(tmp_path / "graph.txt")


@pytest.mark.parametrize("name", ODD_NAMES)
def test_names_stay_text(name):
    stream = (
        Stream(name) << InputLayer((2, 4)) << ActivationLayer("tanh", name=name) << ActivationLayer("abs", name="z")
    )
    network, shown = stream.finalize(), name.replace("\n\x1b[2J\0", r"\n\x1b[2J\x00")
    assert network.workloads[0].layers == (name, "z")
    assert list(ElementTree.fromstring(stream.picture()._repr_svg_()).itertext()).count(shown) == 2
    for table in network.summary(), network.profile(runs=1):
        assert f"{shown}+z" in str(table)
        assert f"{shown}+z" in map(str.strip, ElementTree.fromstring(f"<p>{table._repr_html_()}</p>").itertext())


def test_free_sizes_are_summarised_as_unknown_until_a_run(tmp_path):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 3]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "free", [x], [y])
    (tmp_path / "free.onnx").write_bytes(helper.make_model(graph).SerializeToString())
    stream = load(tmp_path / "free.onnx")
    assert (stream.summary().flops, stream.summary(shapes={"x": (5, 3)}).flops) == (None, 15)
    assert "float32[batch, 3]" in str(stream.summary())
    network = stream.finalize()
    assert len(network.graph) == 3
    with pytest.raises(GraphError, match="free sizes"):
        network.summary()
    assert network.summary(noise((2, 3))).flops == network.profile().steps[0].workload.flops == 6
