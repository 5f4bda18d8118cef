"""The archive holds a deployment's study and bundle in format 2, and the summary that it gave then.

One of its two models was searched, and the other is a bundle that runs as it is.
"""

import json
import subprocess
from dataclasses import asdict
from pathlib import Path

import pytest

import dlasplit
from tests.formats.test_stored_studies import shaped_like
from tests.support.boards import Scripted


@pytest.fixture
def then(tmp_path):
    archive = Path(__file__).with_name("deployment-2.tar.xz")
    subprocess.run(["tar", "-xf", archive, "-C", tmp_path], check=True)
    return json.loads((tmp_path / "summary.json").read_text())


def test_it_opens_whole(then, study):
    assert then["deployment"] and shaped_like(then, asdict(dlasplit.status(study))) == then


def test_it_exports_what_it_exported_then(then, study, tmp_path):
    assert dlasplit.export(study, tmp_path / "out").trial == then["deployment"]["trial"]
    before, after = (
        json.loads((tmp_path / name / "deployment.json").read_text()) for name in ("bundle", "out")
    )
    assert shaped_like(before, after) == before


def test_it_resumes(then, study):
    after = dlasplit.resume(study, board=Scripted(), trials=6)
    assert (then["ended"]["reason"], after.ended.reason) == ("trials", "converged")
    assert after.deployment.gpu_busy <= then["deployment"]["gpu_busy"]
