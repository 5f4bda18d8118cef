"""A wrapper that protects the search from a user's own board, which may hang or call `sys.exit`."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from dlasplit_spaces.errors import RunError
from dlasplit_workers.board import Board, Failure, Job, Outcome, Probe, Workload
from dlasplit_workers.deadline import Deadline

_log = logging.getLogger("dlasplit.boards")

_Answer = TypeVar("_Answer")

_LONGEST_TIMING_S = 300
_LOAD_S = 120
_SPARE_S = 5
_CLOSE_S = 10
_POLL_S = 0.25


class Hang(RunError):
    """A call to a board ran out of time. The board may still be able to take the next one."""

    def as_failure(self) -> Failure:
        """Return the failure to record for the plan on which the board hung."""
        return Failure("timed-out", f"The board hung on this plan. {self}")


class GuardedBoard:
    """A user's board, whose every call runs in a thread of its own under a time limit.

    A call that hangs cannot be ended, so it is left behind. If there is a `factory`, the board is
    then closed, and a new one takes the next call.
    """

    def __init__(self, board: Board, factory: Callable[[], Board] | None = None) -> None:
        self._board: Board | None = board
        self._factory = factory

    def probe(self, workload: Workload) -> Probe:
        limit_s = _allowed_s(workload)
        deadline = Deadline(limit_s, None, lambda: None)
        return self._call_board("probe", lambda board: board.probe(workload), deadline)

    def measure(self, job: Job) -> Outcome:
        """Measure under a time limit, counting any change to the job's files as progress."""
        limit_s = _allowed_s(job.workload) + (_LOAD_S if job.load or job.deployment else 0)
        max_s = job.workload.max_build_s
        if max_s:
            max_s += limit_s
        deadline = Deadline(limit_s, max_s, lambda: _last_change(job.folder))
        return self._call_board("measure", lambda board: board.measure(job), deadline)

    def close(self) -> None:
        """Close the board. An error is only logged, since it spoils no result."""
        if close := getattr(self._board, "close", None):
            try:
                _call_in_thread("close", close, Deadline(_CLOSE_S, None, lambda: None))
            except Exception as error:
                _log.warning("The board could not be closed: %r.", error)

    def _call_board(
        self, name: str, method: Callable[[Board], _Answer], deadline: Deadline
    ) -> _Answer:
        def call_method() -> _Answer:
            if self._board is None:
                assert self._factory
                self._board = self._factory()
            return method(self._board)

        try:
            return _call_in_thread(name, call_method, deadline)
        except Hang:
            if self._factory:
                self.close()
                self._board = None
            raise


def guarded(board: Board) -> Board:
    """Wrap a user's board in a `GuardedBoard`. Built-in boards keep their own time limits."""
    is_built_in = type(board).__module__.startswith(f"{__package__}.")
    return board if is_built_in else GuardedBoard(board)


def _allowed_s(workload: Workload) -> float:
    """Return the time for a build and a timing, and for the board to report a timeout itself."""
    return workload.build_timeout_s + min(workload.build_timeout_s, _LONGEST_TIMING_S) + _SPARE_S


def _last_change(folder: Path) -> int | None:
    with suppress(OSError):  # a file may go while the folder is read
        return max(path.lstat().st_mtime_ns for path in (folder, *folder.rglob("*")))
    return None


def _call_in_thread(name: str, function: Callable[[], _Answer], deadline: Deadline) -> _Answer:
    """Return what `function` returns, or raise `Hang` once the deadline has passed."""
    answer: Future[_Answer] = Future()

    def run() -> None:
        try:
            answer.set_result(function())
        except SystemExit as error:
            message = f"Its `{name}` called sys.exit({error.code!r}). Make it raise an error."
            answer.set_exception(RunError(message))
        except BaseException as error:
            answer.set_exception(error)

    # An executor's thread would keep the process from ending while the call hangs.
    threading.Thread(target=run, daemon=True).start()
    while not wait([answer], _POLL_S).done:
        if deadline.overrun():
            raise Hang(
                f"Its `{name}` had not returned after {deadline.elapsed_s:.0f} s. "
                "Give a longer --build-timeout if it was still working."
            )
    return answer.result()
