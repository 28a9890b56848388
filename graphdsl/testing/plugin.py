"""The pytest plugin. Enable it with `pytest_plugins = ["graphdsl.testing.plugin"]`, or with `-p`."""

import pytest

from graphdsl.backends import available_targets

_TARGETS = pytest.StashKey[list[str]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--target",
        action="append",
        metavar="NAMES",
        help="the graphdsl targets of the `target` fixture, separated by commas (default: every available one)",
    )


def pytest_configure(config: pytest.Config) -> None:
    available = available_targets()
    asked = [name for names in config.getoption("--target") or () for name in names.split(",")]
    if missing := [name for name in asked if name not in available]:
        raise pytest.UsageError(f"--target must be among {', '.join(available)}, got {missing[0]!r}")
    config.stash[_TARGETS] = list(dict.fromkeys(asked or available))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("parametrize")
    names = [mark.args[0] if mark.args else mark.kwargs["argnames"] for mark in marks]
    own = [name.strip() for given in names for name in (given.split(",") if isinstance(given, str) else given)]
    if "target" in metafunc.fixturenames and "target" not in own:
        metafunc.parametrize("target", metafunc.config.stash[_TARGETS], indirect=True, scope="session")


@pytest.fixture(scope="session")
def target(request: pytest.FixtureRequest) -> str:
    """The name of each target in turn."""
    return str(request.param)
