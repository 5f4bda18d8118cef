"""Keeping the timings of a board out of the study while it is hot, or if its speed has changed."""

import logging
import time
from dataclasses import replace

from dlasplit.pool.references import measure_and_discard
from dlasplit.pool.speed_check import SpeedChange, SpeedCheck
from dlasplit_spaces.errors import RunError
from dlasplit_workers.board import ENGINE_FILE, Board, Job, Measurement, Outcome

_log = logging.getLogger(__name__)

PAUSES_S = (20, 60, 180)
REFERENCE_EVERY_S = 600


class ThrottleGuard:
    """Decides when each board's speed is checked. Each board calls it from its own thread."""

    def __init__(self) -> None:
        self.speed = SpeedCheck()
        self._checked_at: dict[str, float] = {}

    def forget(self, name: str) -> None:
        """Have a board checked before its next job, as after anything that may restart it."""
        self._checked_at.pop(name, None)

    def admit(self, name: str, board: Board, job: Job) -> None:
        """Check a board that is new to this run, or back in it, before any work is wasted on it."""
        if name not in self._checked_at and (
            change := self._check(name, board, job, is_routine=False)
        ):
            raise change.error()

    def confirmed(self, name: str, board: Board, job: Job, outcome: Outcome) -> Outcome:
        """Return a job's outcome, after timing it again for as long as the board seems slowed.

        Raises `RunError` if the board does not return to its earlier speed.
        """
        if not isinstance(outcome, Measurement):
            return outcome
        is_due = time.monotonic() - self._checked_at[name] >= REFERENCE_EVERY_S
        change = self._check(name, board, job, is_routine=True) if is_due else None
        for pause_s in PAUSES_S:
            if not (change.is_slower if change else outcome.throttled):
                break
            why = "was throttled" if outcome.throttled else change
            again = "%s %s. It is timed again after %g s."
            _log.warning(again, name, why, pause_s, extra={"is_passing": True})
            time.sleep(pause_s)
            outcome = _timed_again(board, job, outcome)
            change = self._check(name, board, job, is_routine=True)
        if change:
            raise change.error()
        if outcome.throttled:
            _log.warning("%s is still throttled. Its timing is kept: check its cooling.", name)
        return outcome

    def _check(self, name: str, board: Board, job: Job, *, is_routine: bool) -> SpeedChange | None:
        self.forget(name)
        if not (change := self.speed.change_of(board, job, is_routine=is_routine)):
            self._checked_at[name] = time.monotonic()
        return change


def _timed_again(board: Board, job: Job, first: Measurement) -> Measurement:
    engine = (job.engine or job.folder / ENGINE_FILE).absolute()
    repeat = replace(
        job,
        folder=job.folder / "cooled",
        seed=job.seed + 1,
        engine=engine if engine.exists() else None,
        inputs=None,
    )
    again = measure_and_discard(board, repeat)
    if not isinstance(again, Measurement):
        raise RunError("It cannot run an engine that it has just run. Restart it.")
    return replace(
        first,
        timing=again.timing,
        temperature_c=again.temperature_c,
        throttled=again.throttled,
        under_load=again.under_load,
        joint_run=again.joint_run,
    )
