"""The driver's side of moving files to and from a remote board's `Store`, over any transport."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import Outage
from dlasplit_workers.machine.store import CHUNK_BYTES

_log = logging.getLogger("dlasplit.transfer")

Call = Callable[..., Any]
"""A function that calls the board's `take`, `write`, `seal` or `read`, given that name first."""


def send_file(call: Call, source: Path) -> str:
    """Send a file unless the board has it already, and return its hash."""
    digest = sha256(source)
    if not call("take", digest):
        size = source.stat().st_size
        _log.debug("Sending %s to a board", source.name, extra={"bytes_sent": size})
        with source.open("rb") as file:
            for offset in range(0, size or 1, CHUNK_BYTES):
                call("write", digest, offset, file.read(CHUNK_BYTES))
        call("seal", digest)
    return digest


def fetch_file(call: Call, name: str, target: Path, size: int, digest: str) -> None:
    """Fetch a file that the board's last job left under `name`, and check it."""
    with target.open("wb") as file:
        for offset in range(0, size, CHUNK_BYTES):
            file.write(call("read", name, offset))
    if sha256(target) != digest:
        raise Outage(f"Its {target.name} was damaged on the way.")
