"""Opening a study's boards, and learning from the first what they can do."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dlasplit.pool.pool import Roster
from dlasplit.study.settings import Where
from dlasplit.study.status import Live
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Board, Identity, Probe, Workload
from dlasplit_workers.sources import FixedFleet, Fleet, open_fleet
from dlasplit_workers.specs import LOCAL

_log = logging.getLogger(__name__)


@contextmanager
def muster(
    where: Where,
    own: Board | None,
    workload: Workload,
    live: Live | None = None,
    identity: Identity | None = None,
) -> Iterator[tuple[Roster, Probe]]:
    with ExitStack() as stack:
        if own is not None:
            fleet: Fleet = FixedFleet({type(own).__name__: own})
        elif where.board is None:
            raise InputError("This study ran on a board object. Name one with `board` or --board.")
        else:
            fleet = stack.enter_context(open_fleet(where.board, _count(where), where.cluster))
        roster = Roster(fleet, workload, identity, live or Live(), where.module)
        yield roster, roster.first_probe()


def _count(where: Where) -> int | None:
    if where.board == LOCAL and not where.cluster and (where.boards or 1) > 1:
        _log.warning("This machine is one board, and builds one engine at a time. See --cluster.")
        return 1
    return where.boards
