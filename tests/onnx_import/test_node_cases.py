"""The cases that ship with ONNX. `python -m tests.onnx_import.node_cases --record` updates the list of passes."""

import pytest

from graphdsl.backends import create_backend
from graphdsl.backends.reference import ReferenceBackend
from tests.conftest import HAS_OPENCL
from tests.onnx_import.node_cases import PASSING, collect, outcome, with_free_dimensions


@pytest.fixture(scope="module")
def cases():
    return collect()


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_each_case_passes_or_is_refused_and_none_has_regressed(cases, target):
    listed = set(PASSING.read_text().split())
    outcomes = {name: outcome(case, target) for name, case in cases.items()}
    failures = {
        name: (verdict, why)
        for name, (verdict, why) in outcomes.items()
        if verdict != "pass" and (verdict not in ("refused", "noisy") or name in listed)
    }
    assert not failures


@pytest.mark.parametrize("target", ["cpu", *["opencl"] * HAS_OPENCL])
def test_no_case_falls_back_to_numpy(cases, target, monkeypatch):
    """The reference runs each case, and the target is asked about every graph that it is given."""
    backend, compile, fallbacks = create_backend(target), ReferenceBackend.compile, []

    def asking(self, graph):
        fallbacks.extend(str(support) for support in backend.support(graph.copy()) if not support)
        return compile(self, graph)

    monkeypatch.setattr(ReferenceBackend, "compile", asking)
    assert {outcome(cases[name], "reference")[0] for name in cases.keys() & PASSING.read_text().split()} == {"pass"}
    assert fallbacks == []


def test_the_same_cases_pass_with_every_dimension_free(cases):
    listed = cases.keys() & set(PASSING.read_text().split())
    outcomes = {name: outcome(with_free_dimensions(cases[name]), "reference") for name in listed}
    # Without sizes, an If needs both its branches to be supported.
    assert not {name: why for name, (verdict, why) in outcomes.items() if verdict != "pass" and "If (Scan)" not in why}
