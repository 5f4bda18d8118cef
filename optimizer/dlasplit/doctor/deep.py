"""`doctor --deep`, which makes a recording on the board, evaluates it, and can save both."""

import logging
import tempfile
from pathlib import Path

from dlasplit.disk import disk_errors
from dlasplit.doctor.collect import Collector
from dlasplit.doctor.evaluate import evaluate
from dlasplit.doctor.recording import DoctorReport, write_report
from dlasplit.doctor.records import Finding
from dlasplit_workers.machine.protocol import Machine
from dlasplit_workers.release import release
from dlasplit_workers.trt.environment import Environment

_log = logging.getLogger("dlasplit.doctor")


def run_deep_checks(
    machine: Machine, environment: Environment, out: Path | None
) -> tuple[Finding, ...]:
    """Return the findings of the deep checks, and save the report to `out` if that is given.

    This waits for any search's trial on the board to end, and holds the board meanwhile.
    """
    with (
        disk_errors(Path(tempfile.gettempdir()), lambda: "run doctor again"),
        machine.board_lock(),
        tempfile.TemporaryDirectory(prefix="dlasplit-") as folder,
    ):
        recording = Collector(machine, environment, Path(folder)).collect()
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
