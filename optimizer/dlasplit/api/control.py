"""Stopping a study on this machine from another process, and reading what it has said."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from dlasplit.disk import AnyPath, disk_errors
from dlasplit.study import status
from dlasplit.study.folder import StudyFolder
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_workers.board import LOG_FILE

PATIENCE_S = 120

_MOST_AT_ONCE = 2**20


@dataclass(frozen=True)
class LogPiece:
    text: str
    end: int
    """Where the next piece starts, in bytes."""


def stop(study: AnyPath) -> bool:
    """Returns once the driver has ended, with whether it has left a study."""
    folder = StudyFolder(study)
    with disk_errors(folder.path, then=lambda: "try again"):
        if not folder.is_driven():
            return bool(folder.read_settings())
        (folder.path / status.STOP_FILE).touch()
        deadline = time.monotonic() + PATIENCE_S
        while folder.is_driven():
            if time.monotonic() > deadline:
                raise RunError("The search is still preparing, and will stop once that is done.")
            time.sleep(0.1)
    return folder.is_founded()


def logs(study: AnyPath, trial: int | None = None, follow: bool = False) -> Iterator[str]:
    folder, start = StudyFolder(study), 0
    with disk_errors(folder.path, then=lambda: "try again"):
        if not folder.is_driven():
            folder.read_settings()
        path = folder.path / status.SEARCH_LOG_FILE if trial is None else trial_log(folder, trial)
        while True:
            is_going_on = follow and folder.is_driven()
            piece = read_piece(path, start)
            if piece.text:
                yield piece.text
            elif not is_going_on:
                return
            else:
                time.sleep(0.5)
            start = piece.end


def trial_log(folder: StudyFolder, trial: int) -> Path:
    if not (path := folder.trial(trial) / LOG_FILE).is_file():
        raise InputError(f"Trial {trial} has left no log. Give another --trial, or none.")
    return path


def read_piece(path: Path, start: int) -> LogPiece:
    """Whole lines, as far as there are any."""
    try:
        with path.open("rb") as file:
            file.seek(start)
            data = file.read(_MOST_AT_ONCE)
    except FileNotFoundError:
        data = b""
    data = data[: data.rfind(b"\n") + 1] or data
    return LogPiece(data.decode(errors="replace"), start + len(data))
