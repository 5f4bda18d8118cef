"""The pool of boards that may serve a study.

It admits only boards of one identity, so that their timings compare. It counts each board's
failures, and backs off from a board that keeps failing.
"""

import logging
import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from dlasplit.pool.answers import checked_probe, describe_error
from dlasplit.study.settings import BoardSettings
from dlasplit.study.status import BoardStatus, StatusFile
from dlasplit_spaces.errors import InputError, Outage, RunError
from dlasplit_workers.board import Board, Failure, Identity, Probe, Workload
from dlasplit_workers.guarded import guarded
from dlasplit_workers.sources import BoardSource, FixedBoards, HeldBoards, open_boards
from dlasplit_workers.specs import LOCAL

_log = logging.getLogger(__name__)

MOST_FAILURES = 3
FIRST_BACKOFF_S = 60
POLL_S = 0.25

_LONGEST_BACKOFF_S = 3600
_OTHER_IDENTITY_BACKOFF_S = 600
_WAIT_FOR_MORE_BOARDS_S = 5
_QUIET_WAIT_S = 8


class BoardPool:
    """Probes the boards that a source offers, admits those that fit, and tracks their health."""

    def __init__(
        self,
        source: BoardSource,
        workload: Workload,
        identity: Identity | None,
        status: StatusFile,
        module: str | None = None,
    ) -> None:
        """A new study has no `identity` yet. Its boards' description must contain `module`."""
        self._source, self._workload, self._status = source, workload, status
        self._identity, self._module = identity, module or ""
        self._probing: dict[str, tuple[Board, Future[Probe]]] = {}
        self._admitted: dict[str, Board] = {}
        self._failures: Counter[str] = Counter()
        self._healthy: set[str] = set()
        self._waiting_since: float | None = None
        self._has_reported_waiting = False
        self.is_elastic = source.is_elastic
        """Whether boards may join later or come back, as they do in a cluster."""

    def first_probe(self) -> Probe:
        """Wait for the first boards and return a probe of theirs.

        A new study takes on the identity that most of them have.
        """
        while True:
            answers = self._wait_for_first_answers()
            probes = [answer.result() for answer in answers.values() if not answer.exception()]
            if not probes:
                self._raise_unless_temporary(answers)
            identities = [probe.identity for probe in probes]
            wanted = [found for found in identities if self._module.lower() in str(found).lower()]
            if wanted and not self._identity:
                self._identity = statistics.mode(wanted)
            if not self._identity and not self.is_elastic:
                raise InputError(f"This board is {probes[0].identity}. Give another --module.")
            alike = [probe for probe in probes if probe.identity == self._identity]
            if not alike and not self.is_elastic:
                raise InputError(
                    f"This study's timings are from {self._identity}, and this board is "
                    f"{probes[0].identity}. They cannot be mixed: "
                    "restore that board or its power mode, or start a new study."
                )
            for name in answers:
                self._admit_or_release(name)
            if alike:
                self.report_waiting(False)
                self._status.post(
                    identity=str(alike[0].identity), simulated=alike[0].identity.simulated
                )
                return alike[0]

    def probe(self, workload: Workload) -> Probe:
        """Ask one of the first boards about a further model. After an outage, ask the next."""
        *others, last = self._admitted.values()
        for board in others:
            with suppress(Outage):
                return _start_probe(board, workload).result()
        return _start_probe(last, workload).result()

    def take_new_boards(self) -> dict[str, Board]:
        """Return the boards that were admitted since the last call, without waiting."""
        for name in self._poll_answers():
            self._admit_or_release(name)
        admitted, self._admitted = self._admitted, {}
        return admitted

    def record_success(self, name: str, temperature_c: float | None) -> None:
        """Note that a board has measured an engine."""
        self._healthy.add(name)
        self.clear_failures(name)
        self._status.post_board(name, BoardStatus(state="working", temperature_c=temperature_c))

    def record_failure(self, name: str) -> bool:
        """Count a failure against a board, and tell whether it has now failed too often."""
        self._healthy.discard(name)
        self._failures[name] += 1
        return self._failures[name] >= MOST_FAILURES

    def clear_failures(self, name: str) -> None:
        self._failures.pop(name, None)

    def doubts(self, name: str, failure: Failure) -> bool:
        """Tell whether a plan's failure may be the board's fault, so that another should try it.

        In a cluster, only a plain refusal by the builder of a healthy board is believed at once.
        """
        return self.is_elastic and not (failure.kind == "build-failed" and name in self._healthy)

    def release(self, name: str, why: str) -> None:
        """Give a board up. It is tried again soon or, if it keeps failing, ever more seldom."""
        self._healthy.discard(name)
        excess = self._failures[name] - MOST_FAILURES
        if excess < 0:
            self._source.release(name, 1)
            self._status.post_board(name, BoardStatus(state="lost", why=why))
            return
        backoff_s = min(FIRST_BACKOFF_S * 2**excess, _LONGEST_BACKOFF_S)
        self._source.release(name, backoff_s)
        self._status.post_board(name, BoardStatus(state="set aside", why=why))
        if self.is_elastic:
            _log.warning("%s keeps failing, and is set aside for %.0f min.", name, backoff_s / 60)

    def report_waiting(self, is_waiting: bool) -> None:
        """Tell the user that the search waits for a board, once that has lasted some seconds."""
        if not is_waiting or not self.is_elastic:
            self._waiting_since, self._has_reported_waiting = None, False
            self._status.post(waiting=None)
            return
        self._waiting_since = self._waiting_since or time.monotonic()
        is_long = time.monotonic() - self._waiting_since > _QUIET_WAIT_S
        if is_long and not self._has_reported_waiting:
            waiting = f"Waiting for a free {self._identity or self._module or 'board'}."
            _log.warning("%s The search goes on as soon as there is one.", waiting)
            self._status.post(waiting=waiting)
            self._has_reported_waiting = True

    def _wait_for_first_answers(self) -> dict[str, Future[Probe]]:
        """Wait for the probes of all boards at hand. Boards that answer later can still join."""
        deadline = None
        while True:
            answers = self._poll_answers()
            if answers:
                deadline = deadline or time.monotonic() + _WAIT_FOR_MORE_BOARDS_S
                is_late = self.is_elastic and time.monotonic() > deadline
                has_all = len(answers) == len(self._probing) and not self._source.is_expecting
                if is_late or has_all:
                    return answers
            self.report_waiting(not self._probing)
            if pending := [answer for _, answer in self._probing.values() if not answer.done()]:
                wait(pending, POLL_S)
            else:
                time.sleep(POLL_S)

    def _poll_answers(self) -> dict[str, Future[Probe]]:
        """Start to probe any new boards, and return the probes that have finished."""
        self._status.raise_if_stop_requested()
        for name, new in self._source.acquire().items():
            board = guarded(new)
            self._probing[name] = board, _start_probe(board, self._workload)
        return {name: answer for name, (_, answer) in self._probing.items() if answer.done()}

    def _raise_unless_temporary(self, answers: dict[str, Future[Probe]]) -> None:
        """Raise the error of a failed probe, unless the study should wait for other boards.

        It waits only in a cluster: if it has run before, if more boards are expected, or after an
        outage.
        """
        for name, answer in answers.items():
            error = answer.exception()
            assert error
            if isinstance(error, InputError) and not (self.is_elastic and self._identity):
                raise error
            may_pass = self._identity or self._source.is_expecting or isinstance(error, Outage)
            if not (self.is_elastic and may_pass):
                raise RunError(f"Cannot use the board {name}. {describe_error(error)}") from error

    def _admit_or_release(self, name: str) -> None:
        board, answer = self._probing.pop(name)
        if error := answer.exception():
            _log.warning("Leaving out %s. %s", name, describe_error(error))
            self.record_failure(name)
            self.release(name, describe_error(error))
        elif (probe := answer.result()).identity != self._identity:
            why = f"It is {probe.identity}, not {self._identity or self._module}."
            _log.warning("Leaving out %s. %s", name, why)
            self._source.release(name, _OTHER_IDENTITY_BACKOFF_S)
            self._status.post_board(name, BoardStatus(state="left out", why=why))
        else:
            if probe.clocks_locked is False:
                _log.warning(
                    "The clocks of %s are not locked, so timings will wander. "
                    "Run `sudo jetson_clocks` there before a new search.",
                    name,
                )
            self._admitted[name] = board
            self._status.post_board(name, BoardStatus(state="working"))


GivenBoards = Board | HeldBoards | None
"""Boards to use in place of those that the settings name: a board object from the Python API, or
the boards that a search of several models holds."""


@contextmanager
def open_pool(
    boards: BoardSettings,
    own_board: GivenBoards,
    workload: Workload,
    status: StatusFile | None = None,
    identity: Identity | None = None,
) -> Iterator[tuple[BoardPool, Probe]]:
    """Open a study's boards for the length of a block, and give the pool and its first probe."""
    with open_source(boards, own_board) as source:
        pool = BoardPool(source, workload, identity, status or StatusFile(), boards.module)
        yield pool, pool.first_probe()


def open_source(
    boards: BoardSettings, own_board: GivenBoards
) -> AbstractContextManager[BoardSource]:
    """Open the source of a study's boards."""
    if isinstance(own_board, HeldBoards):
        own_board.take_back()
        return nullcontext(own_board)
    if own_board is not None:
        return nullcontext(FixedBoards({type(own_board).__name__: own_board}))
    if boards.board is None:
        raise InputError("This study ran on a board object. Name one with `board` or --board.")
    return open_boards(boards.board, _count(boards), boards.cluster)


def _count(boards: BoardSettings) -> int | None:
    if boards.board == LOCAL and not boards.cluster and (boards.boards or 1) > 1:
        _log.warning("This machine is one board, and builds one engine at a time. See --cluster.")
        return 1
    return boards.boards


def _start_probe(board: Board, workload: Workload) -> Future[Probe]:
    """Probe a board in a daemon thread, which unlike an executor's does not outlast Ctrl-C."""
    answer: Future[Probe] = Future()

    def ask() -> None:
        try:
            answer.set_result(checked_probe(board.probe(workload), workload))
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer
