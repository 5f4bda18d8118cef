"""Keeping the boards busy from one thread, and blaming no plan for a board's fault."""

import logging
import queue
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

from dlasplit.disk import is_full
from dlasplit.pool.losses import (
    MOST_LOSSES,
    BoardLosses,
    build_control,
    failure_by_losses,
    may_be_plans_doing,
)
from dlasplit.pool.pool import TICK_S, BoardPool
from dlasplit.pool.throttle import ThrottleGuard
from dlasplit.pool.validation import describe_error, validate_outcome
from dlasplit.study.status import BoardStatus
from dlasplit_spaces.errors import RunError
from dlasplit_workers.board import Board, Failure, Job, Outcome
from dlasplit_workers.guarded import Hang
from dlasplit_workers.locks import between_timings
from dlasplit_workers.sources import shares_this_machine

_log = logging.getLogger(__name__)

_BOARDS_PER_PLAN_AHEAD = 4
_SHORT_BUILD_S = 60
"""Beside a longer one, a proposal's second matters less than the results that it would not see."""

_DRIVER_DIED = "The search itself was killed, or its machine went down."


class JobResult(NamedTuple):
    board: str
    outcome: Outcome
    seconds: float

    is_set_aside: bool = False
    """The outcome is no board's answer, but a failure for the boards that were lost on the job."""


@dataclass(eq=False)
class Task:
    job: Job
    finish: Callable[[JobResult], None]

    key: str
    """Names the job in this run and in later ones."""

    is_on_board: bool = False
    """The board is at the job itself, and not at a check before or after it."""

    lost_boards: dict[str, Board] = field(default_factory=dict)

    failed_on: str | None = None
    """The board whose word on this plan waits for a second opinion."""


class Scheduler:
    """Hands tasks to boards, each of which works in a thread, and decides on their replies."""

    def __init__(self, pool: BoardPool, losses: BoardLosses) -> None:
        self._pool, self._losses = pool, losses
        self._on_last_try: Task | None = None
        self._boards: dict[str, Board] = pool.take_new_boards()
        self._idle = deque(self._boards)
        self._proven: set[str] = set()
        self._waiting: deque[Task] = deque()
        self._replies: queue.SimpleQueue[tuple[Task, str, JobResult | BaseException]]
        self._replies = queue.SimpleQueue()
        self._build_s = 0.0
        self.watch = ThrottleGuard()
        self.no_board_s = 0.0
        """How long it has had no board."""

    @property
    def size(self) -> int:
        return len(self._boards)

    def run_all(
        self, tasks: Iterable[Task], more: Callable[[], Task | None] = lambda: None
    ) -> None:
        """Run the tasks, and then those that `more` gives, until all boards are idle."""
        for task in tasks:
            if self._losses[task.key] < MOST_LOSSES:
                self._waiting.append(task)
            else:
                task.job.folder.mkdir(parents=True, exist_ok=True)
                self._finish(
                    task, JobResult("", failure_by_losses(_DRIVER_DIED), 0, is_set_aside=True)
                )
        while True:
            with between_timings():
                self._refill(more)
            if self._boards and len(self._idle) == self.size and not self._waiting:
                return
            replies = self._wait()
            with between_timings():
                finished = [
                    (task, done)
                    for task, name, reply in replies
                    if (done := self._take(task, name, reply))
                ]
                self._hand_out()
                for task, done in finished:
                    self._build_s = done.seconds
                    self._finish(task, done)

    def _finish(self, task: Task, done: JobResult) -> None:
        self._losses.clear(task.key)
        task.finish(done)

    def _refill(self, more: Callable[[], Task | None]) -> None:
        """Where many boards have short builds, a few plans are made before any board asks."""
        ahead = self.size // _BOARDS_PER_PLAN_AHEAD if self._build_s < _SHORT_BUILD_S else 0
        self._hand_out()
        while self._idle or (len(self._waiting) < ahead and self._replies.empty()):
            if not (task := more()):
                return
            self._waiting.append(task)
            self._hand_out()

    def _hand_out(self) -> None:
        """Last tries run one at a time, so that a plan that fells a machine fails no other."""
        for task in list(self._waiting):
            if self._on_last_try and self._is_last_try(task):
                continue
            others = (name for name in self._idle if name != task.failed_on or self.size == 1)
            if name := next(others, None):
                self._waiting.remove(task)
                self._start(name, task)

    def _is_last_try(self, task: Task) -> bool:
        return self._losses[task.key] == MOST_LOSSES - 1

    def _start(self, name: str, task: Task) -> None:
        self._idle.remove(name)
        task.is_on_board = False
        if self._is_last_try(task):
            self._on_last_try = task
        shutil.rmtree(task.job.folder, ignore_errors=True)
        task.job.folder.mkdir(parents=True)
        # Daemons, so that Ctrl-C need not wait for a board that cannot be cut short.
        threading.Thread(target=self._work, args=(name, task), daemon=True).start()

    def _work(self, name: str, task: Task) -> None:
        board, job = self._boards[name], task.job
        try:
            self.watch.admit(name, board, job)
            if task is self._on_last_try:
                _log.info(
                    "Two boards were lost on one plan. %s builds another before the last try.", name
                )
                build_control(board, job, self.watch.speed.references)
            began = time.monotonic()
            outcome = self.watch.confirmed(name, board, job, self._measure(name, board, task))
            self._replies.put((task, name, JobResult(name, outcome, time.monotonic() - began)))
        except BaseException as error:
            self._replies.put((task, name, error))

    def _measure(self, name: str, board: Board, task: Task) -> Outcome:
        try:
            with self._losses.marked(task.key) if shares_this_machine(board) else nullcontext():
                task.is_on_board = True
                outcome = validate_outcome(board.measure(task.job), task.job)
        except Hang as hang:
            # The plan is at fault only if the board can still run what it ran before.
            self.watch.forget(name)
            self.watch.admit(name, board, task.job)
            outcome = hang.as_failure()
        task.is_on_board = False
        return outcome

    def _wait(self) -> list[tuple[Task, str, JobResult | BaseException]]:
        """All replies, once there is one. There are none if a board joins first."""
        while not (joined := self._pool.take_new_boards()):
            self._pool.note_alone(not self._boards)
            try:
                first = self._replies.get(timeout=TICK_S)
            except queue.Empty:
                self.no_board_s += TICK_S * (not self._boards)
                continue
            return [first, *(self._replies.get() for _ in range(self._replies.qsize()))]
        _log.info("Joined by %s.", ", ".join(joined))
        self._boards |= joined
        self._idle.extend(joined)
        return []

    def _take(self, task: Task, name: str, reply: JobResult | BaseException) -> JobResult | None:
        """The reply, if it settles its task."""
        if task is self._on_last_try:
            self._on_last_try = None
        if not isinstance(reply, JobResult):
            return self._take_error(task, name, reply)
        self._idle.append(name)
        if not isinstance(reply.outcome, Failure):
            self._proven.add(name)
            self._pool.clear(name)
            note = BoardStatus(state="working", temperature_c=reply.outcome.temperature_c)
            self._pool.live.note_board(name, note)
        elif self._doubts(task, name, reply.outcome):
            _log.warning("On %s: %s The plan is tried once more.", name, reply.outcome.message)
            task.failed_on = name
            self._waiting.appendleft(task)
            self._proven.discard(name)
            if self._pool.record_failure(name) and self.size > 1:
                self._idle.remove(name)
                self._lose(name, reply.outcome.message)
            return None
        elif task.failed_on:
            self._pool.clear(task.failed_on)
        return reply

    def _take_error(self, task: Task, name: str, error: BaseException) -> JobResult | None:
        """The board is lost, and the task waits for another unless it has cost too many."""
        if task.is_on_board and may_be_plans_doing(error):
            self._losses.add(task.key)
            task.lost_boards[name] = self._boards[name]
        if is_full(error) or not isinstance(error, Exception):
            raise error
        if self._losses[task.key] < MOST_LOSSES:
            self._pool.record_failure(name)
            self._lose(name, describe_error(error))
            self._waiting.appendleft(task)
            return None
        for lost in task.lost_boards:
            self._pool.clear(lost)
        if self._pool.is_elastic:
            self._lose(name, describe_error(error), is_plan_kept=False)
        else:  # no board would come back by itself, so those that this plan cost are tried again
            self._boards |= task.lost_boards
            self._idle.extend(task.lost_boards)
            for lost in task.lost_boards:
                self.watch.forget(lost)
        return JobResult(name, failure_by_losses(describe_error(error)), 0, is_set_aside=True)

    def _doubts(self, task: Task, name: str, failure: Failure) -> bool:
        """In a cluster, only a builder's plain refusal on a board that just worked is believed."""
        is_believed = failure.kind == "build-failed" and name in self._proven
        return self._pool.is_elastic and not task.failed_on and not is_believed

    def _lose(self, name: str, why: str, is_plan_kept: bool = True) -> None:
        del self._boards[name]
        self.watch.forget(name)
        self._proven.discard(name)
        message = f"Lost the board {name}. {why}"
        if not self._boards and not self._pool.is_elastic:
            raise RunError(f"{message} Once it is mended, `dlasplit resume` goes on.")
        _log.warning("%s", f"{message} Its plan goes to another." if is_plan_kept else message)
        self._pool.drop(name, why)
