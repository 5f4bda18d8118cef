"""Locks that keep the processes of one machine from disturbing each other's timings.

They are `flock` locks, which the kernel drops when their holder dies.
"""

from __future__ import annotations

import fcntl
import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

_log = logging.getLogger("dlasplit.locks")


def board_lock() -> AbstractContextManager[None]:
    """Hold the GPU and DLA for one trial, waiting for any other search on this machine."""
    return _hold("board", fcntl.LOCK_EX, "Waiting for another search's build on this machine.")


def timing_lock() -> AbstractContextManager[None]:
    """Keep the drivers on this machine idle while an engine is timed."""
    return _hold("timing", fcntl.LOCK_EX)


def between_timings() -> AbstractContextManager[None]:
    """Do a driver's own work while no engine is being timed on this machine."""
    return _hold("timing", fcntl.LOCK_SH)


@contextmanager
def _hold(name: str, mode: int, notice: str | None = None) -> Iterator[None]:
    # Not TMPDIR: every user and service of the machine must arrive at the same file.
    path = Path(os.environ.get("DLASPLIT_LOCK_DIR", "/tmp")) / f"dlasplit-{name}.lock"
    try:
        # Linux forbids O_CREAT on another user's file in /tmp, even if it exists.
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if notice:
                _log.info(notice)
            fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
