"""A driver's notes on its study, and the clock that they keep."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import optuna

from dlasplit.study.trials import read_state, write_state


class StateKeeper:
    def __init__(self, study: optuna.Study, idle_s: Callable[[], float]) -> None:
        """`idle_s` tells how much of this run does not count."""
        self._study, self._idle_s = study, idle_s
        self.state = read_state(study)
        self._origin = time.monotonic() - self.state.spent_s

    def spent_s(self) -> float:
        return time.monotonic() - self._origin - self._idle_s()

    def update(self, **changes: Any) -> None:
        self.state = replace(self.state, spent_s=self.spent_s(), **changes)
        write_state(self._study, self.state)
