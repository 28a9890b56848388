"""The cases that ship with ONNX. They check the reference target against values that we did not compute."""

import re
import warnings
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import graphdsl
from graphdsl.onnx_import import CONVERTERS

# The first input that has to be a constant, for the operators that have such inputs.
FIRST_CONSTANT = {
    **dict.fromkeys(["Dropout", "Expand", "Pad", "Pow", "Reshape", "Resize", "Slice", "Split"], 1),
    **dict.fromkeys(["Squeeze", "Tile", "Unsqueeze", "Upsample", *(op for op in CONVERTERS if "Reduce" in op)], 1),
    **dict.fromkeys(["ConstantOfShape", "Range", "ReduceProd"], 0),
    **dict.fromkeys(["ConvTranspose", "DequantizeLinear", "QLinearConv", "QLinearMatMul", "QuantizeLinear"], 1),
    **dict.fromkeys(["ConvInteger", "MatMulInteger"], 2),
}
REFUSED = [
    "bfloat16|float[468]e|_u?int[24](_|$)|string|identity_(opt|sequence)",
    "lrn_float16|reduce_m.._.*bool",
    "_not_[234]d",  # written for opset 1
    "_(averagepool|maxpool|convtranspose)_3d",
    "with_argmax|training|wrap",
    "quantizelinear_(e[45]m|blocked)",
    "resize.*(cubic|antialias|tf_crop|not_larger|not_smaller|downsample_scales_linear_align_corners)",
]


@pytest.fixture(scope="module")
def cases():
    by_operator = defaultdict(list)
    with warnings.catch_warnings(action="ignore"):
        for case in collect_testcases():
            if len(case.model.graph.node) == 1 and not case.name.endswith("expanded"):
                by_operator[case.model.graph.node[0].op_type].append(case)
    return by_operator


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def load(case, path):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    if (first := FIRST_CONSTANT.get(model.graph.node[0].op_type)) is not None:
        for declared, value in list(zip(model.graph.input, case.data_sets[0][0], strict=True))[first:]:
            model.graph.initializer.append(numpy_helper.from_array(as_array(value), declared.name))
    onnx.save(model, path)
    return graphdsl.load(path)


@pytest.mark.parametrize("target", ["reference", "cpu"])
@pytest.mark.parametrize("operator", sorted(name for name in CONVERTERS if "." not in name))
def test_cases_pass_or_are_known_to_be_refused(cases, operator, target, tmp_path):
    assert cases[operator]
    for case in cases[operator]:
        if re.search("|".join(REFUSED), case.name, re.IGNORECASE):
            with pytest.raises(graphdsl.UnsupportedError):
                load(case, tmp_path / f"{case.name}.onnx")
            continue
        network = load(case, tmp_path / f"{case.name}.onnx").finalize(target)
        inputs, outputs = case.data_sets[0]
        given = {declared.name: value for declared, value in zip(case.model.graph.input, inputs, strict=True)}
        results = network.run({name: as_array(given[name]) for name in network.inputs})
        for result, expected in zip(results.values(), map(as_array, outputs), strict=True):
            np.testing.assert_allclose(result, expected, case.rtol, case.atol, err_msg=case.name, strict=True)
