"""A board's timing cache, kept between builds and between studies.

TensorRT trusts the bytes that it is given, so the kept copy starts with their SHA-256. The cache
only saves time: no trouble with it may fail a build.
"""

from __future__ import annotations

import contextlib
import hashlib
import re
import uuid
from pathlib import Path

from dlasplit_workers.machine import system

_DIGEST_BYTES = 32


class TimingCache:
    """The file that holds TensorRT's kernel timings for the boards that `name` describes."""

    def __init__(self, name: str) -> None:
        self.path = system.cache_folder() / f"{re.sub(r'[^a-z0-9.]+', '-', name.lower())}.timings"

    def copy_to(self, target: Path) -> None:
        """Write the cache to `target` for a build to use, unless there is none or it is damaged."""
        with contextlib.suppress(OSError):
            kept = self.path.read_bytes()
            digest, timings = kept[:_DIGEST_BYTES], kept[_DIGEST_BYTES:]
            if hashlib.sha256(timings).digest() == digest:
                target.write_bytes(timings)

    def update_from(self, source: Path) -> None:
        """Replace the cache atomically with `source`. Of two writers at once, the later wins."""
        partial = self.path.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            try:
                timings = source.read_bytes()
                self.path.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(hashlib.sha256(timings).digest() + timings)
                partial.replace(self.path)
            finally:
                partial.unlink(missing_ok=True)
