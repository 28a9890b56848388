"""The harness's bookkeeping. Nothing here depends on how long anything takes."""

import multiprocessing

import numpy as np
import onnx
import pytest

from benchmarks import compare, startup
from benchmarks.floor import Machine, floor_seconds
from benchmarks.models import TINY_LAYER
from benchmarks.quantize import main as write_qdq_files
from graphdsl import *


@pytest.fixture
def options(tmp_path):
    text = '<ir_version: 9, opset_import: ["": 19]> tiny (float[1, 3, 4, 4] x) => (y) { y = Relu (x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / f"{TINY_LAYER}.onnx")
    return [TINY_LAYER, "--folder", str(tmp_path), "--rounds", "1", "--threads", "1"]


def test_an_engine_that_cannot_run_is_shown_and_the_others_are_compared(options, capsys):
    compare.main([*options, "--seconds", "0.01", "--engines", "graphdsl", "onnxruntime", "litert"])
    _, ours, peer, unconverted, speed_up, *_ = capsys.readouterr().out.splitlines()[-2].split(" | ")
    assert unconverted == "cannot run"
    assert float(ours) > 0
    assert float(peer.strip("*")) > 0
    assert speed_up.endswith("x")
    assert not multiprocessing.active_children()


def test_startup_has_a_row_for_each_measure(options, capsys):
    startup.main(options)
    assert capsys.readouterr().out.count(f"| {TINY_LAYER} |") == 3


@pytest.mark.parametrize(
    ("output", "agrees"), [([10, 0.005], True), ([10, 0.02], False), ([10, np.nan], False), ([[10, 0]], False)]
)
def test_agreement(output, agrees):
    assert compare.agrees(np.array(output), np.array([10, 0])) is agrees


@pytest.mark.parametrize(("precision", "within", "beyond"), [("bfloat16", 0.7, 1.2), ("int8", 1.3, 2)])
def test_agreement_in_lower_precision(precision, within, beyond):
    assert compare.agrees(np.array([10, within]), np.array([10, 0]), precision)
    assert not compare.agrees(np.array([10, beyond]), np.array([10, 0]), precision)


def test_8_bit_files_are_written_and_compared(options, capsys):
    write_qdq_files(options[:3])
    compare.main([*options, "--seconds", "0.01", "--precision", "int8", "--engines", "graphdsl", "litert"])
    output = capsys.readouterr().out
    assert "LiteRT" not in output
    assert float(output.splitlines()[-2].split(" | ")[1]) > 0


@pytest.mark.parametrize(
    ("layer", "machine", "seconds"),
    [
        (ConvolutionLayer(8, 1), Machine(flops=1, bandwidth=1e9, cache=0), 2 * 32 * 144),
        (ConvolutionLayer(8, 1), Machine(flops=1e9, bandwidth=1, cache=0), 4 * 32),
        (ConvolutionLayer(8, 1), Machine(flops=1e9, bandwidth=1, cache=128), 2 * 32 * 144 / 1e9),
        (ConvolutionLayer(8, 3, padding=1), Machine(flops=1, bandwidth=1e9, cache=0), 2 * 32 * 64 * 4),
        (ConvolutionLayer(8, 3, padding=1), Machine(flops=1e9, bandwidth=1, cache=0), 4 * 32 * 9),
    ],
)
def test_floor(layer, machine, seconds):
    stream = Stream(weights=RandomWeights()) << InputLayer((1, 4, 12, 12)) << layer
    assert floor_seconds(stream.graph, machine) == pytest.approx(seconds)
