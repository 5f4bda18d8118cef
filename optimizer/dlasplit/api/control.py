"""Stopping a study on this machine from another process, and reading its logs."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dlasplit.disk import AnyPath, disk_errors
from dlasplit.study import status
from dlasplit.study.folder import StudyFolder
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_workers.board import LOG_FILE

STOP_TIMEOUT_S = 120

_MAX_PIECE_BYTES = 2**20


@dataclass(frozen=True)
class LogPiece:
    """A part of a log."""

    text: str
    end: int
    """Where the next piece starts, in bytes."""


def stop(study: AnyPath) -> bool:
    """Ask a study's driver to stop, and wait until it has. Return whether it left a study."""
    folder = StudyFolder(study)
    with disk_errors(folder.path, then=lambda: "try again"):
        if not folder.is_running():
            return folder.holds_scenario() or bool(folder.read_settings())
        (folder.path / status.STOP_FILE).touch()
        deadline = time.monotonic() + STOP_TIMEOUT_S
        while folder.is_running():
            if time.monotonic() > deadline:
                raise RunError("The search is still preparing, and will stop once that is done.")
            time.sleep(0.1)
    return folder.is_created()


def logs(study: AnyPath, trial: int | None = None, follow: bool = False) -> Iterator[str]:
    """Yield the search's log, or a trial's build log, in pieces.

    With `follow`, keep yielding new text until the search ends.
    """
    folder, start = StudyFolder(study), 0
    with disk_errors(folder.path, then=lambda: "try again"):
        if not (folder.is_running() or folder.holds_scenario()):
            folder.read_settings()
        path = folder.path / status.SEARCH_LOG_FILE if trial is None else trial_log(folder, trial)
        while True:
            may_grow = follow and folder.is_running()
            piece = read_piece(path, start)
            if piece.text:
                yield piece.text
            elif not may_grow:
                return
            else:
                time.sleep(0.5)
            start = piece.end


def trial_log(folder: StudyFolder, trial: int) -> Path:
    """Return the path of a trial's build log, or raise `InputError` if there is none."""
    if not (path := folder.trial(trial) / LOG_FILE).is_file():
        raise InputError(f"Trial {trial} has left no log. Give another --trial, or none.")
    return path


def read_piece(path: Path, start: int) -> LogPiece:
    """Read a log from byte `start`, up to the end of its last whole line if there is one."""
    try:
        with path.open("rb") as file:
            file.seek(start)
            data = file.read(_MAX_PIECE_BYTES)
    except FileNotFoundError:
        data = b""
    data = data[: data.rfind(b"\n") + 1] or data
    return LogPiece(data.decode(errors="replace"), start + len(data))
