"""A test may skip only where what it needs cannot be expected to be there."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import models

ROOT = Path(__file__).parents[2]
SKIPPING_TESTS = """
import pytest

def test_by_call():
    pytest.skip("no browser")

@pytest.mark.skipif(True, reason="no database")
def test_by_marker(): ...
"""


def test_missing_shared_data_skips_only_if_the_whole_folder_is_absent(tmp_path, monkeypatch):
    monkeypatch.setattr(models, "SHARED_DATA", tmp_path / "shared/data")
    outcomes = (pytest.skip.Exception, pytest.fail.Exception)
    with pytest.raises(outcomes) as without_folder:
        models.shared("build.log")
    (tmp_path / "shared").mkdir()
    with pytest.raises(outcomes) as without_file:
        models.shared("build.log")
    assert (without_folder.type, without_file.type) == outcomes


@pytest.mark.slow
@pytest.mark.parametrize(("no_skips", "counts"), [("", "2 skipped"), ("1", "1 failed, 1 error")])
def test_a_skip_is_a_failure_in_ci(no_skips, counts, tmp_path):
    (tests := tmp_path / "test_skipping.py").write_text(SKIPPING_TESTS)
    ran = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.conftest", "--rootdir", tmp_path, tests],
        env=os.environ
        | {"DLASPLIT_TEST_NO_SKIPS": no_skips, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert counts in ran.stdout and bool(ran.returncode) == bool(no_skips), ran.stdout + ran.stderr
