"""The state of a running study, and the clock that counts the time spent on it."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from dlasplit.study.trials import StudyState


class StateStore(Protocol):
    """A database that holds a study's state."""

    def read_state(self) -> StudyState: ...

    def write_state(self, state: StudyState) -> None: ...


class StateKeeper:
    """Holds a study's `StudyState` in memory, and stores it at each change."""

    def __init__(self, store: StateStore, idle_s: Callable[[], float]) -> None:
        """`idle_s` gives the seconds of this run that do not count against the time budget."""
        self._store, self._idle_s = store, idle_s
        self.state = store.read_state()
        self._origin = time.monotonic() - self.state.spent_s

    def spent_s(self) -> float:
        """Return the time that all runs of the study have taken so far."""
        return time.monotonic() - self._origin - self._idle_s()

    def update(self, **changes: Any) -> None:
        """Change some fields of the state, bring its clock up to date, and store it."""
        self.state = replace(self.state, spent_s=self.spent_s(), **changes)
        self._store.write_state(self.state)
