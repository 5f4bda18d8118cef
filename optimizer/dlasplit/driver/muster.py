"""Opening and probing a study's boards, and keeping those of one identity."""

import logging
import statistics
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from dlasplit.driver.crew import worded
from dlasplit.driver.vetting import well_formed
from dlasplit.study.settings import Where
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_workers.board import Board, Identity, Probe, Workload
from dlasplit_workers.fleet import open_boards
from dlasplit_workers.specs import LOCAL

_log = logging.getLogger(__name__)


@contextmanager
def muster(
    where: Where, own: Board | None, workload: Workload, identity: Identity | None = None
) -> Iterator[tuple[dict[str, Board], Probe]]:
    """The boards that have `identity`, or the most common one, and what they can do."""
    with ExitStack() as stack:
        if own is not None:
            boards: Mapping[str, Board] = {type(own).__name__: own}
        elif where.board is None:
            raise InputError("This study ran on a board object. Name one with `board` or --board.")
        else:
            boards = stack.enter_context(open_boards(where.board, _count(where), where.cluster))
        probes = _probe_all(boards, workload)
        identity = identity or statistics.mode(probe.identity for probe in probes.values())
        alike = {name: probe for name, probe in probes.items() if probe.identity == identity}
        if not alike:
            raise InputError(
                f"This study's timings are from {identity}, and this board is "
                f"{next(iter(probes.values())).identity}. They cannot be mixed: "
                "restore that board or its power mode, or start a new study."
            )
        for name in sorted(probes.keys() - alike.keys()):
            _log.warning(
                "Leaving out %s, which is %s, not %s.", name, probes[name].identity, identity
            )
        if unlocked := [name for name, probe in alike.items() if probe.clocks_locked is False]:
            _log.warning(
                "The clocks of %s are not locked, so timings will wander. "
                "Run `sudo jetson_clocks` there.",
                ", ".join(unlocked),
            )
        first = next(iter(alike.values()))
        yield {name: boards[name] for name in alike}, _without_dla(first, workload)


def _count(where: Where) -> int | None:
    if where.board == LOCAL and not where.cluster and (where.boards or 1) > 1:
        _log.warning("This machine is one board, and builds one engine at a time. See --cluster.")
        return 1
    return where.boards


def _probe_all(boards: Mapping[str, Board], workload: Workload) -> dict[str, Probe]:
    asked = {name: _start_probe(board, workload) for name, board in boards.items()}
    errors = {name: error for name, answer in asked.items() if (error := answer.exception())}
    if len(errors) == len(boards):
        name, error = next(iter(errors.items()))
        if isinstance(error, InputError):
            raise error
        raise RunError(f"Cannot use the board {name}. {worded(error)}") from error
    for name, error in errors.items():
        _log.warning("Leaving out %s. %s", name, worded(error))
    return {name: answer.result() for name, answer in asked.items() if name not in errors}


def _start_probe(board: Board, workload: Workload) -> Future[Probe]:
    """In a daemon thread, which unlike an executor's does not outlast Ctrl-C."""
    answer: Future[Probe] = Future()

    def ask() -> None:
        try:
            answer.set_result(_probe(board, workload))
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    return answer


def _probe(board: Board, workload: Workload) -> Probe:
    probe = well_formed(board.probe(workload), Probe)
    if 0 < probe.dla_cores <= workload.dla_core:
        raise InputError(
            f"{probe.identity} has no DLA core {workload.dla_core}. "
            f"Give --dla-core {' or '.join(map(str, range(probe.dla_cores)))}."
        )
    return probe


def _without_dla(probe: Probe, workload: Workload) -> Probe:
    """A board with no DLA core refuses every node, whether or not it says so."""
    if probe.dla_cores:
        return probe
    return replace(probe, refusals=dict.fromkeys(workload.graph.named, "the board has no DLA"))
