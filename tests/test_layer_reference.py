"""docs/layers.md is complete and current, and what it lists runs without NumPy."""

import pytest

import graphdsl
from docs.layer_samples import SECTIONS
from docs.write_layers import PAGE, examine, page
from tests.conftest import HAS_OPENCL

SAMPLED = [layer for samples in SECTIONS.values() for layer in samples]
needs_opencl = pytest.mark.skipif(not HAS_OPENCL, reason="the page covers OpenCL too")


def test_every_layer_has_a_sample():
    exported = {name for name in graphdsl.__all__ if name.endswith("Layer")} - {"Layer", "TailLayer"}
    assert sorted(layer.__name__ for layer in SAMPLED) == sorted(exported)


@needs_opencl
def test_every_sample_builds_and_none_falls_back_to_numpy():
    assert [layer for layer in SAMPLED if not examine(layer).types] == []
    fallbacks = [
        f"{layer.__name__} on {target}, {name}: {why}"
        for layer in SAMPLED
        for target, reasons in examine(layer).fallbacks.items()
        for name, why in reasons.items()
    ]
    assert fallbacks == []


@needs_opencl
def test_the_page_is_current():
    assert PAGE.read_text("utf-8") == page(), "run `python -m docs.write_layers`"
