"""A remote board's files: a cache of those that it was sent, and a scratch folder to work in."""

from __future__ import annotations

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import Outage
from dlasplit_workers.machine import system

CHUNK_BYTES = 8 * 2**20
"""Larger objects overflow a small object store of Ray's, and multiply the board's memory."""

DISK_FULL = "Its disk is full. Free some space there, as by deleting ~/.cache/dlasplit/files."

BUDGET_BYTES = 3 * 2**30
_SPARE_BYTES = 4 * 2**30


class Store:
    """A cache of files by their hashes, which all boards of a machine share.

    A file in use is hard-linked into this store's own scratch folder, so it survives when another
    process evicts it from the cache.
    """

    def __init__(self) -> None:
        home = system.cache_folder()
        self._cache = home / "files"
        self._cache.mkdir(parents=True, exist_ok=True)
        self.scratch = _new_scratch(home / "scratch")

    def take(self, digest: str) -> bool:
        """Make sure that the scratch folder has the file with this hash, if it or the cache has it.

        Return whether there was a sound one. A damaged file is deleted.
        """
        cached, linked = self._cache / digest, self.scratch / digest
        with suppress(FileNotFoundError):
            if not linked.exists():
                os.link(cached, linked)
            if sha256(linked) == digest:
                os.utime(linked)
                return True
            linked.unlink()
            cached.unlink()
        return False

    def keep_if_room(self, digest: str) -> None:
        """Keep a file that later jobs may need until this store closes, unless space is short."""
        if shutil.disk_usage(self.scratch).free < _SPARE_BYTES:
            (self.scratch / digest).unlink(missing_ok=True)

    def write(self, digest: str, offset: int, chunk: bytes) -> None:
        """Append a chunk to a file in the scratch folder. An offset of 0 starts the file anew."""
        with (self.scratch / digest).open("ab" if offset else "wb") as file:
            file.write(chunk)

    def seal(self, digest: str) -> None:
        """Check a written file's hash, and cache it."""
        linked = self.scratch / digest
        if sha256(linked) != digest:
            raise Outage("A file was damaged on its way there.")
        self.add(linked, digest)

    def add(self, path: Path, digest: str) -> None:
        """Cache a file of the scratch folder, evicting the least recently used files.

        On a small disk, the cache takes at most half of the space that nothing else uses.
        """
        with suppress(FileExistsError):
            os.link(path, self._cache / digest)
        with suppress(FileNotFoundError):
            files = sorted(self._cache.iterdir(), key=lambda one: -one.stat().st_mtime)
            used = sum(cached.stat().st_size for cached in files)
            room = min(BUDGET_BYTES, (used + shutil.disk_usage(self._cache).free) // 2)
            for cached in files:
                if (room := room - cached.stat().st_size) < 0:
                    cached.unlink()

    def read(self, path: Path, offset: int) -> bytes:
        """Return a chunk of a file in the scratch folder."""
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)

    def close(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)


def _new_scratch(root: Path) -> Path:
    """Create a folder that is locked while this process lives, and delete those of dead ones."""
    root.mkdir(parents=True, exist_ok=True)
    root_lock = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(root_lock, fcntl.LOCK_EX)
        for folder in root.iterdir():
            if (descriptor := _try_lock(folder)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(descriptor)
        scratch = Path(tempfile.mkdtemp(dir=root))
        _try_lock(scratch)
    finally:
        os.close(root_lock)
    return scratch


def _try_lock(folder: Path) -> int | None:
    """Lock a folder and return the descriptor, or `None` if it is locked already or gone."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
