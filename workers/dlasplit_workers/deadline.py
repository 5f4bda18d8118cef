"""A time limit that is extended while the work shows progress."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Literal

Overrun = Literal["limit", "silence", "maximum"]
"""Why work is overdue: its fixed limit passed, it showed no progress, or it reached the maximum."""


class Deadline:
    """A time limit on work that starts now.

    Without `max_s`, the limit is `timeout_s` from now. With it, `timeout_s` counts from the last
    time that the value of `progress()` changed, and the work may take `max_s` in all.
    """

    def __init__(
        self, timeout_s: float, max_s: float | None, progress: Callable[[], object]
    ) -> None:
        self._timeout_s, self._max_s, self._progress = timeout_s, max_s, progress
        self._started = self._advanced = time.monotonic()
        self._last_seen = progress()

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._started

    def overrun(self) -> Overrun | None:
        """Return why the work is overdue, or `None` if it is not. Call it every second or so."""
        now = time.monotonic()
        if self._max_s is None:
            return "limit" if now - self._started >= self._timeout_s else None
        if (seen := self._progress()) != self._last_seen:
            self._last_seen, self._advanced = seen, now
        if now - self._advanced >= self._timeout_s:
            return "silence"
        return "maximum" if now - self._started >= self._max_s else None
