"""Random graphs give the same answers with all passes, with none, and with each alone."""

import pytest

from graphdsl.mutators import DEFAULT_MUTATORS, fuse_prologues
from graphdsl.mutators.pipeline import name_of
from graphdsl.testing import assert_matches_reference, check_random_graph, random_graph

SEEDS = range(40)
FEW_SEEDS = range(3)  # for a target that compiles a program for each new node


def test_mutators_keep_the_answers(target):
    for seed in FEW_SEEDS if target.startswith("opencl") else SEEDS:
        check_random_graph(seed, [target])


def test_the_graphs_reach_every_mutator():
    mutators = [*DEFAULT_MUTATORS, fuse_prologues(lambda node, inputs: True)]
    fired = set()
    for seed in range(100):
        stream, inputs = random_graph(seed)
        network = assert_matches_reference(stream, "reference", inputs, mutators=mutators)
        fired |= {event.mutator for event in network.report.fired}
    # A stream has no dead nodes, and rules clear away their own.
    assert set(map(name_of, mutators)) - fired == {"remove_dead_nodes"}


@pytest.mark.parametrize(
    ("module", "name", "fault", "culprit"),
    [
        ("batch_norm", "_shift", lambda scale, beta, mean, bias=0: beta - mean * scale, "fold_batch_norm"),
        ("padding", "require", lambda *_: None, "fold_padding"),
        ("scales", "require", lambda *_: None, "fold_scale"),
        ("no_ops", "_keeps_values", lambda node: True, "remove_no_ops"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, module, name, fault, culprit):
    monkeypatch.setattr(f"graphdsl.mutators.{module}.{name}", fault)
    with pytest.raises(AssertionError, match=culprit):
        [check_random_graph(seed, ["reference"]) for seed in range(300)]
