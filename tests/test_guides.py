"""The code in the guides runs, and the tests in them pass."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from graphdsl.mutators import DEFAULT_MUTATORS

DOCS = Path(__file__).parents[1] / "docs"
PYTEST = ("-m", "pytest", "-p", "graphdsl.testing.plugin", "--target=reference")


@pytest.mark.parametrize(
    ("guide", "runner"),
    [("mutators", ()), ("operators", ()), ("quantization", ()), ("streams", ()), ("testing", PYTEST)],
)
def test_the_code_of_a_guide_runs(guide, runner, tmp_path):
    blocks = re.findall(r"^```python\n(.*?)^```", (DOCS / f"{guide}.md").read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    (tmp_path / "guide.py").write_text("\n\n".join(blocks))
    # In a process of its own, as the guides register functions.
    result = subprocess.run([sys.executable, *runner, "guide.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_guide_lists_every_default_pass():
    text = (DOCS / "mutators.md").read_text()
    assert [mutator.__name__ for mutator in DEFAULT_MUTATORS if f"`{mutator.__name__}`" not in text] == []
