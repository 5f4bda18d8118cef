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
GOAL = Path(dlasplit.__file__).with_name("goal.py")


def with_row(source, row):
    method = "    def __post_init__"
    return source.replace(method, f"{textwrap.indent(row, '    ')}\n{method}")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python beside a copy of the package whose `Goal` has that row."""
    folder = tmp_path_factory.mktemp("copy")
    goal = shutil.copytree(GOAL.parent, folder / "dlasplit") / "goal.py"
    row = re.search("```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)[
        1
    ]
    goal.write_text(with_row(goal.read_text(), row))

    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)

    return run


@pytest.mark.slow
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


@pytest.mark.parametrize(
    ("name", "figure", "error"),
    [
        ("max_wait_ms", "latency_ms", "only one limit"),
        ("min_ms", "transfer_ms", "only have a max_"),
    ],
)
def test_a_row_that_would_not_work_is_refused(name, figure, error):
    source = with_row(GOAL.read_text(), f"{name}: float = _limit({figure!r}, '--x', '', '')\n")
    with pytest.raises(TypeError, match=error):
        exec(source, {"__name__": "dlasplit.goal"})


def test_the_service_takes_it(python):
    code = "from dlasplit.service.schemas import GoalRequest as G; print(G(max_transfer_ms=2))"
    assert "max_transfer_ms=2" in python("-c", code).stdout
