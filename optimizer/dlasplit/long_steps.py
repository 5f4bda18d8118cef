"""Logging a line about the current step whenever a command has been silent for a while.

The lines go through the logger `dlasplit`, so they reach a pipe, the study's log and those who
watch through the service. A terminal leaves them out, since its bottom line says the same.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dlasplit_spaces.steps import StepProgress, current_step, step

_log = logging.getLogger(__name__)

SHORTEST_SILENCE_S = 5.0
_LONGEST_SILENCE_S = 120.0


@contextmanager
def long_steps_reported(name: str) -> Iterator[None]:
    """Run the block as a step called `name`, and report on it and on the steps within it.

    A debug record gives this step a new name, so `_log.debug("Rewriting")` is all that a part of
    the work needs where it has nothing to count. Within another such block this does nothing.
    """
    logger = logging.getLogger("dlasplit")
    is_reported = any(isinstance(handler, _Reporter) for handler in logger.handlers)
    if is_reported or not logger.isEnabledFor(logging.INFO):
        yield
        return
    with step(name) as outermost:
        reporter = _Reporter(outermost)
        thread = threading.Thread(target=reporter.run, name="dlasplit-long-steps", daemon=True)
        logger.addHandler(reporter)
        thread.start()
        try:
            yield
        finally:
            reporter.stopped.set()
            logger.removeHandler(reporter)
            thread.join()


class _Reporter(logging.Handler):
    """Follows the log to know what is being done and when the user last heard of it."""

    def __init__(self, outermost: StepProgress) -> None:
        super().__init__()
        self.stopped = threading.Event()
        self._outermost = outermost
        self._last_message = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.DEBUG:
            self._rename(record.getMessage())
            return
        self._last_message = time.monotonic()
        if progress := getattr(record, "progress", None):
            self._rename(f"Building and timing, with {progress}")

    def _rename(self, name: str) -> None:
        if name != self._outermost.name:
            self._outermost.name, self._outermost.began = name, time.monotonic()

    def run(self) -> None:
        """Log the current step after each silence. The lines of a long step grow further apart."""
        while not self.stopped.wait(SHORTEST_SILENCE_S / 20):
            current = current_step() or self._outermost
            # A step with a count has more news than the time alone, and so speaks more often.
            allowed_s = min(current.elapsed_s / (8 if current.noun else 2), _LONGEST_SILENCE_S)
            if time.monotonic() - self._last_message >= max(allowed_s, SHORTEST_SILENCE_S):
                _log.info("%s.", str(current), extra={"is_step_report": True})
