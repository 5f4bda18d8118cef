"""Settings and fixtures for all tests."""

import os
import signal

import pytest
from hypothesis import settings

from dlasplit_spaces import telemetry
from tests.support.models import classifier, save

# Some test modules import ONNX Runtime before they import dlasplit.
telemetry.turn_off()

# A shell makes its background jobs ignore Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Turn a skip into a failure under `DLASPLIT_TEST_NO_SKIPS`, which `.ci/run` sets."""
    report = yield
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and os.environ.get("DLASPLIT_TEST_NO_SKIPS"):
        _file, _line, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"{reason}. No test may skip while DLASPLIT_TEST_NO_SKIPS is set."
    return report


@pytest.fixture(autouse=True)
def _private_machine(tmp_path_factory, monkeypatch):
    """Keep each test's locks and caches apart from other tests', and from the user's."""
    folder = tmp_path_factory.mktemp("machine")
    monkeypatch.setenv("DLASPLIT_LOCK_DIR", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Return the ONNX file of a small classifier."""
    return save(classifier(), tmp_path_factory.mktemp("model"))


@pytest.fixture
def study(tmp_path):
    """Return a path at which a study may be made."""
    return tmp_path / "study"
