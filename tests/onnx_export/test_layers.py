"""Every layer survives export and import, and ONNX Runtime agrees with those in standard operators."""

import dataclasses
import importlib
import pkgutil

import pytest
from export_support import CASES, answers, assert_survives

import graphdsl
from graphdsl import GraphError, nodes
from graphdsl.onnx_domain import OPERATORS
from graphdsl.onnx_export import ROWS
from graphdsl.testing import random_inputs


@pytest.mark.parametrize("case", CASES, ids=str)
def test_at_fixed_sizes(case, tmp_path):
    assert assert_survives(case.stream(), tmp_path / "model.onnx") == (case.standard != "never")


@pytest.mark.parametrize("case", CASES, ids=str)
def test_behind_dynamic_axes(case, tmp_path):
    """At the size that it was written for, and at each other that it takes."""
    stream = case.stream(dynamic=range(len(case.shape)))
    samples = [random_inputs(stream)]
    for axis in range(len(case.shape)):
        longer = case._replace(shape=[size * (2 if each == axis else 1) for each, size in enumerate(case.shape)])
        inputs = random_inputs(longer._replace(layer=[]).stream())
        try:
            answers(stream, inputs)
        except GraphError:
            continue
        samples.append(inputs)
    assert assert_survives(stream, tmp_path / "model.onnx", *samples) == (case.standard == "always")


def test_every_layer_has_a_case(monkeypatch):
    applied, original = set(), graphdsl.Stream._apply
    monkeypatch.setattr(
        graphdsl.Stream, "_apply", lambda stream, layer: (applied.add(type(layer)), original(stream, layer))
    )
    for case in CASES:
        case.stream()
    layers = {name for name in graphdsl.__all__ if name.endswith("Layer")} - {"Layer", "TailLayer"}
    assert layers <= {layer.__name__ for layer in applied}


def test_every_node_can_be_written_for_any_size():
    """A new node needs a row that never declines, or an entry in the domain."""
    modules = [importlib.import_module(f"{nodes.__name__}.{m.name}") for m in pkgutil.iter_modules(nodes.__path__)]
    kinds = {
        kind
        for module in modules
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, nodes.Node)
    }
    leaves = {kind for kind in kinds if not any(kind in other.__bases__ for other in kinds)}
    missing = {kind.__name__ for kind in leaves - set(ROWS) - {kind for kind, _ in OPERATORS.values()}}
    assert missing == {
        "Input",
        "Output",
        "Constant",
        "Fused",
        "Loop",
        "Recurrence",
        "SearchKeys",
    }  # never in a layer


@pytest.mark.parametrize("operator", OPERATORS)
def test_an_operator_stores_every_parameter_of_its_node(operator):
    kind, attributes = OPERATORS[operator]
    assert set(attributes.split()) == {field.name for field in dataclasses.fields(kind)} - {
        "name",
        "outlines",
        "examples",
    }
