"""Messages and live progress on standard error."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from dlasplit.cli.values import spoken

if TYPE_CHECKING:
    from dlasplit.driver.progress import Progress


def console(*, stderr: bool) -> Console:
    """Layer names and paths are text: nothing in them is read as markup or emoji."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def labelled(label: str, style: str, message: str) -> Text:
    """A message with no control codes, which a model's names or a board's log may hold."""
    return Text.assemble((label, style), re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", message))


@contextmanager
def messages_on(screen: Console) -> Iterator[None]:
    """Show dlasplit's log records. A terminal also gets a bar that stays at the bottom."""
    logger, display = logging.getLogger("dlasplit"), _Display(screen)
    logger.addHandler(display)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    live = Live(
        display, console=screen, transient=True, refresh_per_second=1, redirect_stdout=False
    )
    try:
        if screen.is_interactive:
            live.start()
        yield
    finally:
        if live.is_started:
            live.stop()
        logger.removeHandler(display)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


class _Display(logging.Handler):
    """A debug record names the current step, and is shown only in the bar."""

    def __init__(self, screen: Console) -> None:
        super().__init__()
        self._screen = screen
        self._step = ""
        self._progress: Progress | None = None
        self._since = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if record.levelno == logging.DEBUG:
            self._step, self._progress = message, None
            return
        if progress := getattr(record, "progress", None):
            self._progress, self._since = progress, time.monotonic()
        line = labelled("Warning: " * (record.levelno >= logging.WARNING), "yellow", message)
        if progress and progress.finished and not self._screen.is_interactive:
            line.append(f" [{self._standing(progress)}]")
        self._screen.print(line)

    def __rich__(self) -> RenderableType:
        if not (progress := self._progress):
            return labelled("", "", self._step and f"{self._step}...")
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(progress.total, progress.finished, 30), self._standing(progress))
        return row

    def _standing(self, progress: "Progress") -> str:
        text = f"{progress.finished}{f' of {progress.total}' if progress.total else ''} done"
        if progress.left_s:
            left_s = progress.left_s - (time.monotonic() - self._since)
            text += f", up to {spoken(max(1, left_s))} left"
        return text
