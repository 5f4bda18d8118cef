"""Keeping several boards busy from one thread."""

import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

from dlasplit.disk import is_full
from dlasplit.driver.vetting import vetted
from dlasplit_spaces.errors import DlasplitError, RunError
from dlasplit_workers.board import Board, Job, Outcome

_log = logging.getLogger(__name__)
_Task = TypeVar("_Task")


class Done(NamedTuple):
    board: str
    outcome: Outcome
    seconds: float


class Crew(Generic[_Task]):
    """Runs each job on an idle board, and drops a board that fails rather than blame its plan."""

    def __init__(self, boards: Mapping[str, Board]) -> None:
        self._boards = dict(boards)
        self._idle = deque(boards)
        self._replies: queue.SimpleQueue[tuple[_Task, str, Done | BaseException]]
        self._replies = queue.SimpleQueue()

    @property
    def size(self) -> int:
        return len(self._boards)

    @property
    def busy(self) -> int:
        return self.size - len(self._idle)

    def start(self, task: _Task, job: Job) -> None:
        # Daemons, so that Ctrl-C need not wait for a board that cannot be cut short.
        work = threading.Thread(target=self._work, args=(self._idle.popleft(), task, job))
        work.daemon = True
        work.start()

    def wait(self) -> tuple[_Task, Done | None]:
        """The next task to end, with `None` if its board was lost and it must start again."""
        task, name, reply = self._replies.get()
        if isinstance(reply, Done):
            self._idle.append(name)
            return task, reply
        if is_full(reply) or not isinstance(reply, Exception):
            raise reply
        del self._boards[name]
        message = f"Lost the board {name}. {worded(reply)}"
        if not self._boards:
            raise RunError(f"{message} Once it is mended, `dlasplit resume` goes on.") from reply
        _log.warning("%s Its plan goes to another.", message)
        return task, None

    def _work(self, name: str, task: _Task, job: Job) -> None:
        began = time.monotonic()
        try:
            outcome = vetted(self._boards[name].measure(job), job)
            self._replies.put((task, name, Done(name, outcome, time.monotonic() - began)))
        except BaseException as error:
            self._replies.put((task, name, error))


def worded(error: BaseException) -> str:
    """Our own errors are sentences already."""
    return str(error) if isinstance(error, DlasplitError) else f"It raised {error!r}."
