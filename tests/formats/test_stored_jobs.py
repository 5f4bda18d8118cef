"""The service's jobs, as earlier versions wrote them. The samples are never edited."""

import shutil
from pathlib import Path

import pytest

from dlasplit import Goal
from dlasplit.service.job_store import JobFolder


@pytest.fixture
def root(tmp_path):
    return shutil.copytree(Path(__file__).with_name("service-1"), tmp_path / "root")


def test_a_job_of_format_1_gives_its_options_and_its_exit(root):
    job = JobFolder.existing(root, "stopped")
    options = job.read_spec().request.options(job.uploaded)
    assert (options.model, options.beside, options.calib) == (
        job.uploaded / "model/m.onnx",
        job.uploaded / "beside/b.onnx",
        [job.uploaded / "calib/0"],
    )
    assert (options.space, options.trials, options.shapes) == ("default", 7, {"x": [1, 3, 8, 8]})
    assert options.goal == Goal(max_latency_ms=4.5)
    assert (job.describe().state, job.describe().exit_status) == ("stopped", 130)
    assert job.describe().simulated


def test_an_outage_of_format_1_shows_as_waiting(root):
    study = JobFolder.existing(root, "waiting").describe()
    assert (study.state, study.message) == ("waiting", "The Ray head does not answer.")
