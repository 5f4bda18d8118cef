"""Opening a study's boards, and learning from the first what they can do."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dlasplit.pool.pool import BoardPool
from dlasplit.study.settings import BoardSettings
from dlasplit.study.status import StatusFile
from dlasplit_spaces.errors import InputError
from dlasplit_workers.board import Board, Identity, Probe, Workload
from dlasplit_workers.sources import BoardSource, FixedBoards, open_boards
from dlasplit_workers.specs import LOCAL

_log = logging.getLogger(__name__)


@contextmanager
def open_pool(
    where: BoardSettings,
    own: Board | None,
    workload: Workload,
    live: StatusFile | None = None,
    identity: Identity | None = None,
) -> Iterator[tuple[BoardPool, Probe]]:
    with ExitStack() as stack:
        if own is not None:
            source: BoardSource = FixedBoards({type(own).__name__: own})
        elif where.board is None:
            raise InputError("This study ran on a board object. Name one with `board` or --board.")
        else:
            source = stack.enter_context(open_boards(where.board, _count(where), where.cluster))
        pool = BoardPool(source, workload, identity, live or StatusFile(), where.module)
        yield pool, pool.first_probe()


def _count(where: BoardSettings) -> int | None:
    if where.board == LOCAL and not where.cluster and (where.boards or 1) > 1:
        _log.warning("This machine is one board, and builds one engine at a time. See --cluster.")
        return 1
    return where.boards
