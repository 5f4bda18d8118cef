"""What passes between a driver and those who watch it: a bulletin, a log, a plea to stop."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from dlasplit.study.serialization import FORMAT, dump, load

STATUS_FILE = "live.json"
SEARCH_LOG_FILE = "search.log"
STOP_FILE = "stop"


@dataclass(frozen=True, kw_only=True)
class BoardStatus:
    state: Literal["working", "lost", "set aside", "left out"]
    why: str | None = None
    temperature_c: float | None = None


@dataclass(frozen=True, kw_only=True)
class LiveStatus:
    """Only for show: the study is whole without it."""

    format: int = FORMAT
    waiting: str | None = None
    boards: Mapping[str, BoardStatus] = field(default_factory=dict)
    identity: str | None = None
    finished: int = 0
    total: int | None = None
    best_latency_ms: float | None = None


class StatusFile:
    """With no folder, nobody watches."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._status = replace(self.read(), waiting=None, boards={})

    def read(self) -> LiveStatus:
        with suppress(OSError, ValueError):
            if self._folder:
                text = (self._folder / STATUS_FILE).read_bytes()
                return load(LiveStatus, json.loads(text, parse_constant=lambda _: None))
        return LiveStatus()

    def post(self, **changes: Any) -> None:
        before, self._status = self._status, replace(self._status, **changes)
        if self._folder and self._status != before:
            with suppress(OSError):
                draft = self._folder / f"{STATUS_FILE}.part"
                draft.write_text(json.dumps(dump(self._status)))
                draft.replace(self._folder / STATUS_FILE)

    def note_board(self, name: str, note: BoardStatus) -> None:
        self.post(boards={**self._status.boards, name: note})

    def raise_if_stop_requested(self) -> None:
        """`dlasplit stop` has the effect of Ctrl-C."""
        if self._folder and (self._folder / STOP_FILE).exists():
            raise KeyboardInterrupt


def timed_file(path: Path) -> logging.Handler:
    handler = _QuietFile(path, encoding="utf-8", errors="replace", delay=True)
    handler.setLevel(logging.INFO)
    handler.setFormatter(_Timed())
    return handler


class _Timed(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        warning = "Warning: " * (record.levelno >= logging.WARNING)
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {warning}{record.message}"


@contextmanager
def logged_to(folder: Path) -> Iterator[None]:
    """Keep in the study what the logger `dlasplit` is set to tell."""
    logger = logging.getLogger("dlasplit")
    handler = timed_file(folder / SEARCH_LOG_FILE)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()


class _QuietFile(logging.FileHandler):
    """A full disk is told of once, by the search."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        pass
