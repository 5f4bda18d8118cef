"""Profiles, corrected for where older stacks book the DLA's time."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dlasplit_workers.board import Row

_OLD_STACK = re.compile(r" (to nvm|from nvm|finish|reformatter \d+)$")


def reattribute_dla_time(rows: Sequence[Row], *, guess: bool = True) -> tuple[Row, ...]:
    """Move each DLA subgraph's run time to its own row. Other profiles come back as they are.

    Before TensorRT 8.5, a DLA row holds only the time to submit the work, and the copy that reads
    the result holds the wait. That copy's own time cannot be told from the wait, so it keeps as
    much as the copy into the subgraph took or, without `guess`, nothing.
    """
    booked = list(rows)
    if not _books_late(rows):
        return tuple(booked)
    for at, subgraph in enumerate(rows):
        if subgraph.kind != "dla" or (waiter := waiting_copy(rows, at)) is None:
            continue
        both = rows[waiter].ms
        if both > subgraph.ms:
            entry = booked[at - 1].ms if at and _is_copy(booked[at - 1]) else 0.0
            kept = min(entry, both / 2) if guess else 0.0
            booked[at] = replace(subgraph, ms=subgraph.ms + (both - kept))
            booked[waiter] = replace(rows[waiter], ms=kept)
    return tuple(booked)


def is_usable(rows: Sequence[Row], *, has_dla: bool) -> bool:
    """Whether a profile has times at all, and any for the DLA of an engine that uses it."""
    return any(
        row.ms > 0 and (row.kind == "dla" or not has_dla) for row in reattribute_dla_time(rows)
    )


def _books_late(rows: Sequence[Row]) -> bool:
    """By the names that those stacks give their copies, or by times that no other could give."""
    if any(_is_copy(row) and _OLD_STACK.search(row.name) for row in rows):
        return True
    subgraphs = [at for at, row in enumerate(rows) if row.kind == "dla"]
    waiters = (waiting_copy(rows, at) for at in subgraphs)
    behind_ms = sum(rows[at].ms for at in waiters if at is not None)
    before_ms = sum(rows[at - 1].ms for at in subgraphs if at and _is_copy(rows[at - 1]))
    own_ms = sum(rows[at].ms for at in subgraphs)
    return own_ms > 0 and behind_ms > max(5 * own_ms, 3 * before_ms)


def waiting_copy(rows: Sequence[Row], subgraph: int) -> int | None:
    """The first copy after a subgraph. A `finish` row only releases a buffer."""
    for at in range(subgraph + 1, len(rows)):
        if rows[at].kind == "dla":
            break
        if _is_copy(rows[at]) and not rows[at].name.endswith(" finish"):
            return at
    return None


def _is_copy(row: Row) -> bool:
    return row.kind in ("transfer", "reformat")
