"""Checks that no choice of mutators and target changes the answer of a random graph."""

from collections.abc import Sequence

from graphdsl.mutators import DEFAULT_MUTATORS, Mutator, mutate, resolve_mutators
from graphdsl.mutators.pipeline import name_of
from graphdsl.nodes import specialise

from .answers import assert_matches_reference
from .random_graphs import random_graph


def check_random_graph(
    seed: int, targets: Sequence[str] = ("cpu",), mutators: Sequence[Mutator | str] = DEFAULT_MUTATORS
) -> None:
    """`random_graph(seed)` matches the reference on each target with all of `mutators`, none, and each alone."""
    __tracebackhide__ = True
    stream, inputs = random_graph(seed)
    chosen, doing = resolve_mutators(mutators), "while trying each mutator"
    try:
        # One that finds nothing to do would only repeat the run with none.
        graph = specialise(stream.finished_graph())
        active = [mutator for mutator in chosen if mutate(graph.copy(), [mutator]).fired]
        runs = {"no mutators": (), **{f"only {name_of(m)}": (m,) for m in active}, "all mutators": chosen}
        for target in targets:
            for label, selection in runs.items():
                doing = f"on {target} with {label}"
                assert_matches_reference(stream, target, inputs, mutators=selection)
    except Exception as error:
        raise AssertionError(f"random graph {seed} {doing}: {type(error).__name__}: {error}") from error
