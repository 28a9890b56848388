"""A public call refuses an argument of the wrong kind with a GraphError."""

import os

import numpy as np
import pytest
from support import assert_close, build, noise

from graphdsl import *
from graphdsl.backends.opencl import Tuner

X = noise((1, 4))
STREAM = build(X.shape, FullyConnectedLayer(3))
NOT_UNICODE = "caf\udce9"

# Each call, with what its error has to mention.
CALLS = {
    "name": (Stream, "name"),
    "weights": (lambda x: Stream(weights=x), "weights"),
    "target": (STREAM.finalize, "target"),
    "mutators": (lambda x: STREAM.finalize(mutators=x), "mutator"),
    "keep": (lambda x: STREAM.finalize(keep=x), "keep"),
    "validate": (lambda x: STREAM.validate(shapes=x), "shapes"),
    "summary": (lambda x: STREAM.summary(shapes=x), "shapes"),
    "export": (STREAM.export, "path"),
    "load": (load, "path"),
    "map": (lambda x: list(STREAM.finalize().map(x)), "batches|input"),
    "samples": (lambda x: quantize(STREAM, x), "sample"),
    "keep_float": (lambda x: quantize(STREAM, [X], keep_float=x), "keep_float"),
    "kept name": (lambda x: quantize(STREAM, [X], keep_float=[x]), "keep_float"),
    "progress": (lambda x: quantize(STREAM, [X], progress=x), "progress"),
    "tuner mode": (Tuner, "mode"),
    "tuner progress": (lambda x: Tuner(progress=x), "progress"),
    "tuner load": (Tuner().load, "path"),
    "tuner save": (Tuner().save, "path"),
}


@pytest.mark.parametrize("value", [2.5, object(), [3], {3}, np.array(1.0), np.ones(3)])
@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_type_is_refused(name, value):
    call, subject = CALLS[name]
    with pytest.raises(GraphError, match=subject):
        call(value)


@pytest.mark.parametrize("batches", [3, None, "abc", {"input": X}])
def test_map_refuses_what_holds_no_batches_at_once(batches):
    with pytest.raises(GraphError, match="batches must be a list"):
        STREAM.finalize().map(batches)


@pytest.mark.parametrize("call", [STREAM.export, load, Tuner().save, Tuner().load])
@pytest.mark.parametrize("name", ["a\0b", "a\ud800b", "a" * 5000], ids=["null", "surrogate", "long"])
def test_an_impossible_path_is_refused(call, name, tmp_path):
    with pytest.raises(GraphError, match="cannot"):
        call(tmp_path / name)


def test_a_path_may_stand_for_bytes(tmp_path):
    STREAM.export(tmp_path / "model.onnx")
    (entry,) = os.scandir(bytes(tmp_path))
    assert_close(load(entry).finalize()(X), STREAM.finalize()(X))


@pytest.mark.parametrize(
    "layer",
    [
        FullyConnectedLayer(3, name=NOT_UNICODE),
        FullyConnectedLayer(3, weights=NOT_UNICODE),
        OutputLayer(name=NOT_UNICODE),
        EltwiseLayer(IdentityLayer(), InputLayer(X.shape, name=NOT_UNICODE), "add"),
    ],
)
def test_a_name_that_is_not_unicode_cannot_be_exported(layer, tmp_path):
    stream = build(X.shape, layer)
    with pytest.raises(GraphError, match=r"UTF-8.*caf\\udce9"):
        stream.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_stream_is_exported_whatever_file_name_it_took_its_own_from(tmp_path):
    (Stream(NOT_UNICODE) << InputLayer(X.shape) << STREAM).export(tmp_path / "model.onnx")
    assert_close(load(tmp_path / "model.onnx").finalize()(X), STREAM.finalize()(X))
