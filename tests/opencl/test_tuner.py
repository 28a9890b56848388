"""Tuning, and tuner files."""

import codecs
import json

import pytest
from opencl_support import check, kernels_of
from support import build

from graphdsl import *
from graphdsl.backends.opencl import Tuner
from graphdsl.backends.opencl.stopwatch import Stopwatch

STREAM = build((1, 4, 12, 12), ConvolutionLayer(16, 3, name="a"), PoolingLayer("avg"))
HEAD = {"format": "graphdsl-opencl-tuner", "version": 1}


def variants(tuner):
    return [compiled.variant for compiled in kernels_of(STREAM.finalize("opencl", tuner=tuner))]


@pytest.fixture
def timed(monkeypatch):
    """A stopwatch for which the third variant is the fastest. Lists how many it was given each time."""
    counts = []

    def seconds(self, kernel, variants):
        counts.append(len(variants))
        return [abs(index - 2) for index in range(len(variants))]

    monkeypatch.setattr(Stopwatch, "seconds", seconds)
    return counts


@pytest.fixture
def saved(timed, tmp_path):
    """A tuner file, and the variants that it chooses."""
    tuner = Tuner("rapid", progress=False)
    chosen = variants(tuner)
    tuner.save(tmp_path / "tuner.json")
    return tmp_path / "tuner.json", chosen


def test_a_tuned_network_is_right_and_shows_progress(capsys):
    tuner = Tuner("rapid")
    network = check(STREAM, tuner=tuner)
    assert len(tuner) == len(kernels_of(network)) == 2
    assert "2/2" in capsys.readouterr().err


def test_each_mode_tries_more_and_a_kernel_is_timed_once(timed):
    for mode in "rapid", "normal", "exhaustive":
        tuner = Tuner(mode, progress=False)
        variants(tuner)
        variants(tuner)
    assert timed[::2] == [4, 16, 64]


@pytest.mark.parametrize("resave", [bytes, codecs.BOM_UTF8.__add__, lambda text: text.replace(b"\n", b"\r\n")])
def test_a_file_brings_the_choices_back_without_timing(saved, timed, resave):
    path, chosen = saved
    path.write_bytes(resave(path.read_bytes()))
    timed.clear()
    assert variants(path) == variants(Tuner().load(path)) == chosen != variants(None)
    assert not timed


def test_choices_for_another_driver_are_kept_but_not_used(saved):
    path, _ = saved
    (kernels,) = json.loads(path.read_text())["devices"].values()
    path.write_text(json.dumps({**HEAD, "devices": {"another": kernels}}))
    assert variants(path) == variants(None)
    tuner = Tuner("rapid", progress=False)
    variants(tuner)
    tuner.save(path)
    assert list(json.loads(path.read_text())["devices"].values()) == [kernels, kernels]
    assert list(path.parent.iterdir()) == [path]


def test_a_variant_that_is_not_on_offer_is_ignored(saved):
    path, _ = saved
    path.write_text(path.read_text().replace('"across": ', '"across": 777'))
    assert variants(path) == variants(None)


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        ('{"format": "graphdsl-', "cannot read"),
        ("[]", "not a tuner file"),
        (json.dumps({**HEAD, "version": 2}), "version 2"),
        (json.dumps({**HEAD, "devices": {"a": {"b": {"rows": "1"}}}}), "damaged"),
    ],
)
def test_a_bad_file_is_refused_and_not_overwritten(tmp_path, contents, complaint):
    path = tmp_path / "tuner.json"
    path.write_text(contents)
    for use in variants, Tuner().save:
        with pytest.raises(GraphError, match=complaint):
            use(path)
    assert path.read_text() == contents


def test_bad_options_are_refused(tmp_path):
    with pytest.raises(GraphError, match="mode"):
        Tuner("quick")
    with pytest.raises(GraphError, match="path"):
        variants(True)
    with pytest.raises(GraphError, match="cannot read"):
        variants(tmp_path / "missing.json")
    with pytest.raises(GraphError, match="style"):
        STREAM.finalize("opencl", style="fast")
