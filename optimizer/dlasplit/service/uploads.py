"""Receiving a search's files. They stream to disk, and none lands outside its own upload."""

import secrets
import shutil
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path

from dlasplit.service.config import Config
from dlasplit.statuses import UploadTooLarge
from dlasplit_spaces.errors import InputError, Outage

_KEPT_S = 86400
_SPARE_BYTES = 200 * 10**6
"""The disk space that uploads leave free for the running searches."""

_FILE_OVERHEAD_BYTES = 4096
"""Counted for each file, so that the limit also bounds the number of empty ones."""


class Uploads:
    """The uploads that no search has taken yet, each in a folder. A restart discards them."""

    def __init__(self, config: Config) -> None:
        self._root, self._max_bytes = config.root / "uploads", config.max_upload_bytes
        self._sizes: Counter[str] = Counter()
        shutil.rmtree(self._root, ignore_errors=True)
        self._root.mkdir(parents=True)

    def begin(self) -> str:
        """Create an empty upload and return its id. Uploads older than a day are deleted."""
        for old in self._root.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - old.stat().st_mtime > _KEPT_S:
                    shutil.rmtree(old, ignore_errors=True)
        (self._root / (upload := secrets.token_hex(16))).mkdir()
        return upload

    def folder(self, upload: str) -> Path:
        if not (folder := self._root / upload).is_dir():
            raise InputError("The service no longer has that upload. Send the search again.")
        return folder

    def path(self, upload: str, name: str) -> Path:
        """Return where a file of an upload lies. Refuse a name that could lead out of it."""
        parts = name.split("/")
        if len(name) > 700 or not all(map(_is_plain, parts)):
            raise InputError(f"{name!r} is no name for a file. Give one such as images/1.jpg.")
        return self.folder(upload).joinpath(*parts)

    async def receive(self, upload: str, name: str, chunks: AsyncIterator[bytes]) -> None:
        """Write one file of an upload. If that fails midway, discard the whole upload."""
        path = self.path(upload, name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            file = path.open("xb")
        except (FileExistsError, NotADirectoryError):
            raise InputError(f"The upload has a {name!r} already. Give another name.") from None
        try:
            with file:
                self._count(upload, _FILE_OVERHEAD_BYTES)
                async for chunk in chunks:
                    self._count(upload, len(chunk))
                    file.write(chunk)
        except BaseException:
            shutil.rmtree(self._root / upload, ignore_errors=True)
            raise

    def _count(self, upload: str, size: int) -> None:
        """Add to an upload's size, and raise if it is too large or the disk is nearly full."""
        self._sizes[upload] += size
        if self._sizes[upload] > self._max_bytes:
            raise UploadTooLarge(
                f"This service takes {self._max_bytes / 10**6:g} MB for one search. "
                "Send fewer samples, or have its operator raise --max-upload."
            )
        if shutil.disk_usage(self._root).free < _SPARE_BYTES:
            raise Outage("The service's disk is full. Delete some of its studies, then try again.")


def _is_plain(part: str) -> bool:
    return part not in ("", ".", "..") and part.isprintable() and len(part.encode()) <= 255
