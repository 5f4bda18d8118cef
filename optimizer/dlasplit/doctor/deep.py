"""`doctor --deep`: collect a recording on this machine, judge it, and save both if asked."""

import contextlib
import logging
import tempfile
from pathlib import Path

from dlasplit.disk import disk_errors
from dlasplit.doctor.collect import Collector
from dlasplit.doctor.evaluate import evaluate
from dlasplit.doctor.recording import Report, write_report
from dlasplit.doctor.records import Finding
from dlasplit_workers.locks import board_lock
from dlasplit_workers.release import release
from dlasplit_workers.trt.environment import Environment
from dlasplit_workers.trt.subprocesses import ChildRunner

_log = logging.getLogger("dlasplit.doctor")


def examine(stack: Environment, root: Path, out: Path | None) -> tuple[Finding, ...]:
    """Waits for any search's trial on this machine to end, and holds the board meanwhile."""
    with (
        disk_errors(Path(tempfile.gettempdir()), lambda: "run doctor again"),
        board_lock(),
        tempfile.TemporaryDirectory(prefix="dlasplit-") as folder,
        contextlib.closing(ChildRunner()) as children,
    ):
        recording = Collector(children, stack, Path(folder), root).collect()
    findings = evaluate(recording)
    if out:
        report = Report(format=1, dlasplit=release(), findings=findings, recording=recording)
        findings += _save(report, out)
    return findings


def _save(report: Report, out: Path) -> tuple[Finding, ...]:
    """A file that cannot be written becomes a finding, so that the others are still shown."""
    try:
        write_report(report, out)
    except OSError as error:
        found, fix = f"cannot write {out}: {error.strerror}", "Give another --out."
        return (Finding("Report", "fault", found, fix, "A search there would fail to write too."),)
    _log.info("Wrote %s.", out)
    return ()
