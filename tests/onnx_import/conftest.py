import os

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphdsl

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@pytest.fixture
def write_model(tmp_path):
    """Saves a graph whose nodes are in ONNX's text syntax. Inputs are sample arrays, or declared shapes."""

    def write(nodes, inputs, constants=None, outputs=("y",), opset=19):
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> test () => () {{ {nodes} }}')
        for name, given in inputs.items():
            dtype, shape = (given.dtype, given.shape) if isinstance(given, np.ndarray) else (np.dtype("f"), given)
            model.graph.input.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape))
        for name, given in (constants or {}).items():
            value = np.asarray(given)
            model.graph.initializer.append(
                numpy_helper.from_array(value.astype("f") if value.dtype == "d" else value, name)
            )
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


@pytest.fixture
def run_everywhere():
    """Yields a model's outputs on each target, with the mutators and without."""

    def run(path, inputs):
        stream = graphdsl.load(path)
        for target in ("reference", "cpu"):
            for mutators in (None, []):
                yield stream.finalize(target, mutators=mutators).run(inputs)

    return run
