"""Correcting the profiles of older releases, which report the DLA's time in the wrong row."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dlasplit_workers.board import Row

_OLD_COPY_NAME = re.compile(r" (to nvm|from nvm|finish|reformatter \d+)$")


def reattribute_dla_time(rows: Sequence[Row], *, guess: bool = True) -> tuple[Row, ...]:
    """Move each DLA subgraph's run time to its own row. Other profiles come back as they are.

    Before TensorRT 8.5, a DLA row holds only the time to submit the work, and the copy that reads
    the result holds the wait. That copy's own time cannot be told from the wait, so it keeps as
    much as the copy into the subgraph took or, without `guess`, nothing.
    """
    corrected = list(rows)
    if not _is_misattributed(rows):
        return tuple(corrected)
    for index, subgraph in enumerate(rows):
        if subgraph.kind != "dla" or (waiter := waiting_copy(rows, index)) is None:
            continue
        wait_and_copy_ms = rows[waiter].ms
        if wait_and_copy_ms > subgraph.ms:
            copy_in_ms = (
                corrected[index - 1].ms if index and _is_copy(corrected[index - 1]) else 0.0
            )
            copy_ms = min(copy_in_ms, wait_and_copy_ms / 2) if guess else 0.0
            corrected[index] = replace(subgraph, ms=subgraph.ms + (wait_and_copy_ms - copy_ms))
            corrected[waiter] = replace(rows[waiter], ms=copy_ms)
    return tuple(corrected)


def is_usable(rows: Sequence[Row], *, has_dla: bool) -> bool:
    """Return whether a profile has any times, and any for the DLA if the engine uses it."""
    return any(
        row.ms > 0 and (row.kind == "dla" or not has_dla) for row in reattribute_dla_time(rows)
    )


def _is_misattributed(rows: Sequence[Row]) -> bool:
    """Return whether the DLA's time is in the copies after it, judging by names or by times."""
    if any(_is_copy(row) and _OLD_COPY_NAME.search(row.name) for row in rows):
        return True
    subgraphs = [index for index, row in enumerate(rows) if row.kind == "dla"]
    waiters = (waiting_copy(rows, index) for index in subgraphs)
    behind_ms = sum(rows[index].ms for index in waiters if index is not None)
    before_ms = sum(
        rows[index - 1].ms for index in subgraphs if index and _is_copy(rows[index - 1])
    )
    own_ms = sum(rows[index].ms for index in subgraphs)
    return own_ms > 0 and behind_ms > max(5 * own_ms, 3 * before_ms)


def waiting_copy(rows: Sequence[Row], subgraph: int) -> int | None:
    """Return the index of the first copy after a subgraph, which waits for the DLA's result.

    A `finish` row does not count, since it only releases a buffer.
    """
    for index in range(subgraph + 1, len(rows)):
        if rows[index].kind == "dla":
            break
        if _is_copy(rows[index]) and not rows[index].name.endswith(" finish"):
            return index
    return None


def _is_copy(row: Row) -> bool:
    return row.kind in ("transfer", "reformat")
