"""Finds the mutators that installed packages offer by name."""

from collections.abc import Iterable

from graphdsl.nodes import GraphError, checks

from .pipeline import Mutator, MutatorError


def resolve_mutators(mutators: Iterable[Mutator | str]) -> tuple[Mutator, ...]:
    """The mutators as callables, with names looked up in the `graphdsl.mutators` entry-point group."""
    given = checks.iterator("mutators", mutators, "callables or names")
    resolved = tuple(_load(mutator) if isinstance(mutator, str) else mutator for mutator in given)
    for mutator in resolved:
        if not callable(mutator):
            raise GraphError(f"a mutator is a callable that takes a graph, or the name of one, got {mutator!r:.200}")
    return resolved


def _load(name: str) -> Mutator:
    from importlib.metadata import entry_points  # slow to import, and rarely needed

    installed = entry_points(group="graphdsl.mutators")
    points = {point.value: point for point in installed.select(name=name)}
    if not points:
        known = ", ".join(map(repr, sorted(installed.names))) or "none"
        raise GraphError(f"no installed package offers a mutator called {name!r}; the installed ones are: {known}")
    if len(points) > 1:
        raise GraphError(f"several mutators are called {name!r}: {', '.join(sorted(points))}; import the one you mean")
    (point,) = points.values()
    try:
        mutator: Mutator = point.load()
    except Exception as error:
        raise MutatorError(name, f"cannot be loaded from {point.value}: {error}") from error
    return mutator
