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
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from dlasplit_spaces.steps import current_step
from dlasplit_spaces.text import format_duration

if TYPE_CHECKING:
    from dlasplit.tuner.progress import Progress

_BAR_WIDTH = 12


def console(*, stderr: bool) -> Console:
    """Return a console that reads nothing in a layer's name or a path as markup or emoji."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def plain(message: str) -> Text:
    """Return a message that is safe to print, without a label."""
    return labelled("", "", message)


def labelled(label: str, style: str, message: str) -> Text:
    """Return a message behind a styled label, with its control codes replaced.

    A model's names or a board's log may hold such codes.
    """
    return Text.assemble((label, style), re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", message))


@contextmanager
def messages_on(screen: Console, deferred_warnings: list[str]) -> Iterator[None]:
    """Show dlasplit's log records. A terminal also gets the current step in its bottom line.

    The deferred warnings are printed before the first record, or at the end, and removed from the
    list. After an error that comes before any record they stay in it, so that bad input gets a
    single message.
    """
    logger, display = logging.getLogger("dlasplit"), _Display(screen, deferred_warnings)
    logger.addHandler(display)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    live = Live(
        display, console=screen, transient=True, refresh_per_second=4, redirect_stdout=False
    )
    try:
        if screen.is_interactive:
            live.start()
        yield
        display.print_held()
    finally:
        if live.is_started:
            live.stop()
        logger.removeHandler(display)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


class _Display(logging.Handler):
    """A log handler that prints records and draws the terminal's bottom line.

    A debug record is not printed: it only names the current step.
    """

    def __init__(self, screen: Console, deferred_warnings: list[str]) -> None:
        super().__init__()
        self._screen, self._deferred_warnings = screen, deferred_warnings
        self._spinner = Spinner("line")
        self._progress: Progress | None = None
        self._since = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.DEBUG:
            self._progress = None
            return
        self.print_held()
        if self._screen.is_interactive and hasattr(record, "is_step_report"):
            return
        if progress := getattr(record, "progress", None):
            self._progress, self._since = progress, time.monotonic()
        label = "Warning: " if record.levelno >= logging.WARNING else ""
        line = labelled(label, "yellow", record.getMessage())
        if progress and progress.finished and not self._screen.is_interactive:
            line.append(f" [{self._progress_text(progress)}]")
        self._screen.print(line)

    def print_held(self) -> None:
        while self._deferred_warnings:
            self._screen.print(labelled("Warning: ", "yellow", self._deferred_warnings.pop(0)))

    def __rich__(self) -> RenderableType:
        if not (current := current_step()):
            return Text()
        cells: list[RenderableType] = [self._spinner]
        if progress := self._progress:
            elapsed = format_duration(current.elapsed_s)
            text = f"{self._progress_text(progress)}; building for {elapsed}"
            cells += [ProgressBar(progress.total, progress.finished, _BAR_WIDTH), Text(text)]
        else:
            if current.total:
                cells.append(ProgressBar(current.total, current.done, _BAR_WIDTH))
            cells.append(plain(str(current)))
        row = Table.grid(padding=(0, 1))
        row.add_row(*cells)
        return row

    def _progress_text(self, progress: "Progress") -> str:
        of_total = f" of {progress.total}" if progress.total else ""
        text = f"{progress.finished}{of_total} done"
        if progress.left_s:
            left_s = progress.left_s - (time.monotonic() - self._since)
            text += f", up to {format_duration(max(1, left_s))} left"
        return text
