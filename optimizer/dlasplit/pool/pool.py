"""Who may serve a study: boards of one identity, as long as they do not keep failing."""

import logging
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import Future, wait
from contextlib import suppress

from dlasplit.pool.validation import describe_error, validate_probe
from dlasplit.study.status import BoardStatus, StatusFile
from dlasplit_spaces.errors import InputError, Outage, RunError
from dlasplit_workers.board import Board, Identity, Probe, Workload
from dlasplit_workers.guarded import guarded
from dlasplit_workers.sources import BoardSource

_log = logging.getLogger(__name__)

MOST_FAILURES = 3
FIRST_BACKOFF_S = 60
TICK_S = 0.25

_LONGEST_BACKOFF_S = 3600
_OTHER_IDENTITY_BACKOFF_S = 600
_WAIT_FOR_MORE_BOARDS_S = 5
_QUIET_WAIT_S = 8


class BoardPool:
    def __init__(
        self,
        source: BoardSource,
        workload: Workload,
        identity: Identity | None,
        live: StatusFile,
        module: str | None = None,
    ) -> None:
        """`module` is a part of the name that the boards of a new study must have."""
        self._module = module or ""
        self._source, self._workload, self._identity, self.live = source, workload, identity, live
        self._asked: dict[str, tuple[Board, Future[Probe]]] = {}
        self._admitted: dict[str, Board] = {}
        self._failures: Counter[str] = Counter()
        self._alone_since: float | None = None
        self._has_said_so = False
        self.is_elastic = source.is_elastic

    def first_probe(self) -> Probe:
        """Wait for the first boards. With no identity given, the most common one is taken."""
        while True:
            answers = self._first_answers()
            probes = [answer.result() for answer in answers.values() if not answer.exception()]
            if not probes:
                self._raise_unless_passing(answers)
            wanted = [p.identity for p in probes if self._module.lower() in str(p.identity).lower()]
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
                self._decide(name)
            if alike:
                self.note_alone(False)
                self.live.post(identity=str(self._identity))
                return alike[0]

    def probe(self, workload: Workload) -> Probe:
        """Ask the first boards about a further model. Only an outage makes it try the next."""
        *others, last = self._admitted.values()
        for board in others:
            with suppress(Outage):
                return _start_probe(board, workload).result()
        return _start_probe(last, workload).result()

    def take_new_boards(self) -> dict[str, Board]:
        """The boards that were admitted since the last call. It does not wait."""
        for name in self._answers():
            self._decide(name)
        admitted, self._admitted = self._admitted, {}
        return admitted

    def record_failure(self, name: str) -> bool:
        """Count a failure against a board, and say whether that is one too many."""
        self._failures[name] += 1
        return self._failures[name] >= MOST_FAILURES

    def clear(self, name: str) -> None:
        self._failures.pop(name, None)

    def drop(self, name: str, why: str) -> None:
        """Let a board go. It is tried again soon or, if it keeps failing, ever more seldom."""
        excess = self._failures[name] - MOST_FAILURES
        backoff_s = min(FIRST_BACKOFF_S * 2**excess, _LONGEST_BACKOFF_S) if excess >= 0 else 1
        self._source.release(name, backoff_s)
        self.live.note_board(
            name, BoardStatus(state="set aside" if excess >= 0 else "lost", why=why)
        )
        if excess >= 0 and self.is_elastic:
            _log.warning("%s keeps failing, and is set aside for %.0f min.", name, backoff_s / 60)

    def note_alone(self, is_alone: bool) -> None:
        """Say that the search waits for a board, once that is more than a passing moment."""
        if not is_alone or not self.is_elastic:
            self._alone_since, self._has_said_so = None, False
            self.live.post(waiting=None)
            return
        self._alone_since = self._alone_since or time.monotonic()
        if not self._has_said_so and time.monotonic() - self._alone_since > _QUIET_WAIT_S:
            waiting = f"Waiting for a free {self._identity or self._module or 'board'}."
            _log.warning("%s The search goes on as soon as there is one.", waiting)
            self.live.post(waiting=waiting)
            self._has_said_so = True

    def _first_answers(self) -> dict[str, Future[Probe]]:
        """Those of all the boards at hand. Others that come later can still join."""
        deadline = None
        while True:
            answers = self._answers()
            if answers:
                deadline = deadline or time.monotonic() + _WAIT_FOR_MORE_BOARDS_S
                is_late = self.is_elastic and time.monotonic() > deadline
                if is_late or (len(answers) == len(self._asked) and not self._source.is_expecting):
                    return answers
            self.note_alone(not self._asked)
            if pending := [answer for _, answer in self._asked.values() if not answer.done()]:
                wait(pending, TICK_S)
            else:
                time.sleep(TICK_S)

    def _answers(self) -> dict[str, Future[Probe]]:
        self.live.raise_if_stop_requested()
        for name, acquire in self._source.acquire().items():
            board = guarded(acquire)
            self._asked[name] = board, _start_probe(board, self._workload)
        return {name: answer for name, (_, answer) in self._asked.items() if answer.done()}

    def _raise_unless_passing(self, answers: dict[str, Future[Probe]]) -> None:
        """In a cluster, a study waits if it has run before, or if other boards may yet be free."""
        for name, answer in answers.items():
            error = answer.exception()
            assert error
            if isinstance(error, InputError) and not (self.is_elastic and self._identity):
                raise error
            may_pass = self._identity or self._source.is_expecting or isinstance(error, Outage)
            if not (self.is_elastic and may_pass):
                raise RunError(f"Cannot use the board {name}. {describe_error(error)}") from error

    def _decide(self, name: str) -> None:
        board, answer = self._asked.pop(name)
        if error := answer.exception():
            _log.warning("Leaving out %s. %s", name, describe_error(error))
            self.record_failure(name)
            self.drop(name, describe_error(error))
        elif (probe := answer.result()).identity != self._identity:
            why = f"It is {probe.identity}, not {self._identity or self._module}."
            _log.warning("Leaving out %s. %s", name, why)
            self._source.release(name, _OTHER_IDENTITY_BACKOFF_S)
            self.live.note_board(name, BoardStatus(state="left out", why=why))
        else:
            if probe.clocks_locked is False:
                _log.warning(
                    "The clocks of %s are not locked, so timings will wander. "
                    "Run `sudo jetson_clocks` there before a new search.",
                    name,
                )
            self._admitted[name] = board
            self.live.note_board(name, BoardStatus(state="working"))


def _start_probe(board: Board, workload: Workload) -> Future[Probe]:
    """In a daemon thread, which unlike an executor's does not outlast Ctrl-C."""
    answer: Future[Probe] = Future()

    def ask() -> None:
        try:
            answer.set_result(validate_probe(board.probe(workload), workload))
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer
