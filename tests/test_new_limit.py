"""The row that docs/architecture.md gives for a new limit is all that such a limit needs."""

import json
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import dlasplit
from tests.support.commands import call

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python beside a copy of the package whose `Goal` has that row."""
    folder = tmp_path_factory.mktemp("copy")
    goal = shutil.copytree(Path(dlasplit.__file__).parent, folder / "dlasplit") / "goal.py"
    row = re.search("```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[
        1
    ]
    method = "    def __post_init__"
    goal.write_text(goal.read_text().replace(method, f"{textwrap.indent(row, '    ')}\n{method}"))

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    return run


def test_a_search_keeps_it_and_an_export_can_tighten_it(python, model, tmp_path, capfd):
    flags = ["--board", "sim:agx-orin", "--timing-only", "--space", "placement"]
    flags += ["--minimize", "gpu-time", "--json"]
    free = json.loads(call(capfd, "search", model, "--study", tmp_path / "free", *flags).out)
    most_ms = 0.5 * free["best"]["transfer_ms"]
    study = tmp_path / "limited"

    ran = python(
        "-m", "dlasplit", "search", model, "--study", study, *flags, "--max-transfer", most_ms
    )

    summary = json.loads(ran.stdout)
    assert summary["goal"]["max_transfer_ms"] == most_ms
    assert summary["best"]["transfer_ms"] <= most_ms
    assert "transfer time at most" in ran.stderr and "too much transfer time" in ran.stderr
    tight = ["--min-dla-share=0.5", "--max-transfer=1us"]
    ran = python("-m", "dlasplit", "export", study, "--out", tmp_path / "out", *tight)
    assert ran.returncode == 3 and "transfer time at most 0.001 ms" in ran.stderr


def test_the_service_takes_it(python):
    code = "from dlasplit.service.schemas import GoalRequest as G; print(G(max_transfer_ms=2))"
    assert "max_transfer_ms=2" in python("-c", code).stdout
