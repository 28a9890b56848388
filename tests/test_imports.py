"""Imports point down the list of packages, and never up."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest
from support import build

from graphdsl import FullyConnectedLayer

ROOT = Path(__file__).parent.parent
FOLDERS = ["graphdsl", "backends", "mutators", "nodes", "cython_kernels"]


def imports_of(file):
    package = ".".join(("graphdsl", *file.relative_to(ROOT).parent.parts)).replace("graphdsl.graphdsl", "graphdsl")
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FOLDERS[1:4])
def test_imports_point_down(folder):
    names = {name for file in (ROOT / folder).rglob("*.py") for name in imports_of(file)}
    ours = {tuple(name.split(".")[:2]) for name in names if name.split(".")[0] in FOLDERS}
    assert ours
    assert ours <= {("graphdsl", lower) for lower in FOLDERS[FOLDERS.index(folder) :]}


def test_kernels_know_nothing_of_graphs():
    lines = [
        line for file in (ROOT / "cython_kernels").rglob("*.p[xy]*[xdi]") for line in file.read_text().splitlines()
    ]
    ours = {line.split()[1] for line in lines if line.startswith(("from graphdsl", "import graphdsl"))}
    assert ours == {"graphdsl.cython_kernels.arguments"}


def test_optional_packages_are_not_imported():
    code = "import sys, graphdsl; print(*{'onnx', 'pyopencl', 'pytest'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_running_a_model_imports_only_its_own_format_and_no_quantiser(tmp_path):
    build((1, 4), FullyConnectedLayer(3)).export(tmp_path / "model.onnx")
    code = "import sys, numpy, graphdsl as g; g.load('model.onnx').finalize()(numpy.ones((1, 4), 'f'))"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {name.removeprefix("graphdsl.") for name in run.stdout.split()}
    assert imported & {"onnx_import", "onnx_export", "tflite_import", "quantization", "testing"} == {"onnx_import"}


def test_a_backend_is_not_imported_until_it_is_asked_for():
    code = "import sys, graphdsl; print(*{'graphdsl.backends.cpu', 'graphdsl.backends.opencl'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
