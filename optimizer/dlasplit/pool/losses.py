"""Counting how often a board was lost on each job, so that no plan blocks a study for good.

A board can take the driver down with it. So while a job runs on the driver's own machine, an empty
marker file in the study says so, and the next driver counts each such file that it finds.
"""

import os
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from dlasplit.disk import flush, is_full
from dlasplit.pool.references import Reference, measure_and_discard
from dlasplit.study.state import StateKeeper
from dlasplit_spaces.errors import Outage
from dlasplit_spaces.plan import Choice, Plan
from dlasplit_workers.board import Board, BoardGone, Failure, Job

MOST_LOSSES = 3

_MARK = "running-"
_REQUESTS_TO_END = (signal.SIGTERM, signal.SIGHUP)


class BoardLosses:
    """The number of boards lost on each job, by the key of its task.

    Only `marked` may be called from a board's thread.
    """

    def __init__(self, folder: Path, keeper: StateKeeper) -> None:
        self._folder, self._keeper = folder, keeper
        self._lock = threading.RLock()
        self._is_ending = False
        self._pid = os.getpid()

    def __getitem__(self, key: str) -> int:
        return self._keeper.state.losses.get(key, 0)

    def add(self, key: str) -> None:
        self._keeper.update(losses={**self._keeper.state.losses, key: self[key] + 1})

    def clear(self, key: str) -> None:
        if self[key]:
            rest = {other: n for other, n in self._keeper.state.losses.items() if other != key}
            self._keeper.update(losses=rest)

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count the jobs that the last driver died on. Leave no marker if this one is stopped."""
        for key in self._remove_marks():
            self.add(key)
        unhandled = [n for n in _REQUESTS_TO_END if signal.getsignal(n) == signal.SIG_DFL]
        handled = unhandled if threading.current_thread() is threading.main_thread() else []
        for number in handled:
            signal.signal(number, self._end_by_signal)
        try:
            yield
        finally:
            self._end()
            for number in handled:
                signal.signal(number, signal.SIG_DFL)

    @contextmanager
    def marked(self, key: str) -> Iterator[None]:
        """Keep a marker file for this job for as long as the block runs."""
        mark = self._folder / f"{_MARK}{key}"
        with self._lock:
            if not self._is_ending:
                mark.touch()
                flush(self._folder)
        try:
            yield
        finally:
            with self._lock:
                if not self._is_ending:  # by then the mark may be another driver's
                    mark.unlink(missing_ok=True)

    def _remove_marks(self) -> list[str]:
        marks = list(self._folder.glob(f"{_MARK}*"))
        for mark in marks:
            mark.unlink()
        flush(self._folder)
        return [mark.name.removeprefix(_MARK) for mark in marks]

    def _end(self) -> None:
        with self._lock, suppress(OSError):
            self._is_ending = True
            self._remove_marks()

    def _end_by_signal(self, number: int, _frame: object) -> None:
        """Remove the markers, as no plan causes a shutdown, and let the signal end the process."""
        if os.getpid() == self._pid:  # a process that a board forks inherits this handler
            self._end()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def plan_may_have_caused(error: BaseException) -> bool:
    """Tell whether a job can have caused an error.

    It cannot have caused a stop, a full disk or an outage.
    """
    is_outage = isinstance(error, Outage) and not isinstance(error, BoardGone)
    return not (isinstance(error, KeyboardInterrupt) or is_full(error) or is_outage)


def build_control_plan(board: Board, job: Job, references: Sequence[Reference]) -> None:
    """Have a board build a harmless plan. This raises if the board is lost on any plan at all.

    The plan is one that has been built before or, failing any, the whole model on the GPU.
    """
    others = [reference for reference in references if reference.plan != job.plan]
    if known := min(others, key=lambda reference: reference.uses_dla, default=None):
        measure_and_discard(board, known.rebuild(job))
        return
    is_all_fp16 = set(job.plan.layers.values()) == {Choice("gpu", "fp16")}
    layers = dict.fromkeys(job.plan.layers, Choice("gpu", "fp32" if is_all_fp16 else "fp16"))
    plan = Plan(layers, automatic=True, rewrites=job.plan.rewrites)
    folder = job.folder / "control"
    control = replace(job, plan=plan, folder=folder, engine=None, load=None, deployment=())
    measure_and_discard(board, control)


def failure_by_losses(last_cause: str) -> Failure:
    """Return the failure of a plan that is abandoned for the boards that it has cost."""
    return Failure(
        "crashed",
        f"A board was lost {MOST_LOSSES} times on this plan, though it could build another, "
        f"so the plan is abandoned. The last time: {last_cause}",
    )
