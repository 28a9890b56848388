"""Mutators and backends from installed packages, and the pytest plugin."""

import subprocess
import sys

import pytest
from mutator_support import start

from graphdsl import *
from graphdsl.testing import assert_matches_reference

MODULE = """
from graphdsl.backends.reference import ReferenceBackend

calls = []

def spy(graph):
    calls.append(graph)
    return False

class Elsewhere(ReferenceBackend):
    @classmethod
    def targets(cls):
        return ["elsewhere"]
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip does."""

    def install(name, entry_points):
        folder = tmp_path / f"{name}-1.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(entry_points)
        (tmp_path / "offered.py").write_text(MODULE)
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("offered", None)


def test_a_mutator_does_nothing_until_it_is_named(install):
    install("one", "[graphdsl.mutators]\nspy = offered:spy")
    start().finalize("reference")
    assert "offered" not in sys.modules
    network = start().finalize("reference", mutators=["spy"])
    assert sys.modules["offered"].calls == [network.graph]
    with pytest.raises(GraphError, match=r"installed ones are: .*'spy'"):
        start().finalize("reference", mutators=["spi"])


def test_a_name_that_is_broken_or_taken_twice_is_refused(install):
    install("one", "[graphdsl.mutators]\nspy = offered:spy\nlost = offered:lost")
    install("two", "[graphdsl.mutators]\nspy = other:spy")
    with pytest.raises(GraphError, match="'lost' cannot be loaded from offered:lost"):
        start().finalize("reference", mutators=["lost"])
    with pytest.raises(GraphError, match="offered:spy, other:spy"):
        start().finalize("reference", mutators=["spy"])


def test_a_backend_is_found_by_its_entry_point(install):
    install("one", "[graphdsl.backends]\nelsewhere = offered:Elsewhere")
    assert "elsewhere" in available_targets()
    assert assert_matches_reference(start() << SoftmaxLayer(), "elsewhere").target == "elsewhere"


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True, check=False)


def test_the_kit_needs_no_pytest():
    assert python("-c", "import sys, graphdsl.testing; print('pytest' in sys.modules)").stdout == "False\n"


def test_the_target_fixture(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import pytest\n"
        "def test_each(target): print(f'<{target}>')\n"
        "@pytest.mark.parametrize('target', ['own'])\n"
        "def test_own(target): print(f'<{target}>')\n"
    )

    def run(*options):
        return python("-m", "pytest", "-p", "graphdsl.testing.plugin", "-qs", *options, cwd=tmp_path)

    everything = run().stdout
    assert all(everything.count(f"<{name}>") == 1 for name in [*available_targets(), "own"])
    assert "2 passed" in run("--target=reference").stdout
    assert "--target must be among" in run("--target=reference,abacus").stderr
