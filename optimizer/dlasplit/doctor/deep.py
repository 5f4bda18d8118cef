"""`doctor --deep`, which makes a recording on this machine, evaluates it, and can save both."""

import contextlib
import logging
import tempfile
from pathlib import Path

from dlasplit.disk import disk_errors
from dlasplit.doctor.collect import Collector
from dlasplit.doctor.evaluate import evaluate
from dlasplit.doctor.recording import DoctorReport, write_report
from dlasplit.doctor.records import Finding
from dlasplit_workers.locks import board_lock
from dlasplit_workers.release import release
from dlasplit_workers.trt.environment import Environment
from dlasplit_workers.trt.subprocesses import ChildRunner

_log = logging.getLogger("dlasplit.doctor")


def run_deep_checks(environment: Environment, root: Path, out: Path | None) -> tuple[Finding, ...]:
    """Return the findings of the deep checks, and save the report to `out` if that is given.

    This waits for any search's trial on this machine to end, and holds the board meanwhile.
    """
    with (
        disk_errors(Path(tempfile.gettempdir()), lambda: "run doctor again"),
        board_lock(),
        tempfile.TemporaryDirectory(prefix="dlasplit-") as folder,
        contextlib.closing(ChildRunner()) as runner,
    ):
        recording = Collector(runner, environment, Path(folder), root).collect()
    findings = evaluate(recording)
    if out:
        report = DoctorReport(format=1, dlasplit=release(), findings=findings, recording=recording)
        findings += _save(report, out)
    return findings


def _save(report: DoctorReport, out: Path) -> tuple[Finding, ...]:
    """Write the report. A failure is returned as a finding, so that the others are still shown."""
    try:
        write_report(report, out)
    except OSError as error:
        found, fix = f"cannot write {out}: {error.strerror}", "Give another --out."
        return (Finding("Report", "fault", found, fix, "A search there would fail to write too."),)
    _log.info("Wrote %s.", out)
    return ()
