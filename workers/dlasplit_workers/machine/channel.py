"""Messages over a pair of pipes, between a driver and the agent on a board.

A message is JSON, in which one value may be bytes. Those follow it as they are. Both ends also send
an empty message every few seconds, so that either can tell a dead link from a long build.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import struct
import threading
import time
from typing import IO, Any

GREETING = b"dlasplit agent\n"
"""What the agent writes first. Anything before it comes from the user's shell."""

_LENGTHS = struct.Struct("!II")
_BEATS_PER_SILENCE = 6
_BYTES = {"$bytes": True}


class Channel:
    """One end of a link. Every method raises `OSError` once the other end is gone or silent."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], silence_s: float) -> None:
        self._incoming, self._outgoing, self._silence_s = incoming, outgoing, silence_s
        self._lock = threading.Lock()

    def start_heartbeat(self) -> None:
        def beat() -> None:
            with contextlib.suppress(OSError):
                while True:
                    time.sleep(self._silence_s / _BEATS_PER_SILENCE)
                    self.send({})

        threading.Thread(target=beat, daemon=True).start()

    def send(self, message: dict[str, Any]) -> None:
        attached = b""

        def attach(value: bytes) -> object:
            nonlocal attached
            attached = value
            return _BYTES

        text = json.dumps(message, default=attach).encode()
        self.write(_LENGTHS.pack(len(text), len(attached)) + text + attached)

    def receive(self) -> dict[str, Any]:
        """Return the next message that is not empty."""
        while True:
            text, attached = map(self._read, _LENGTHS.unpack(self._read(_LENGTHS.size)))
            if message := _decoded(text, attached):
                return message

    def write(self, data: bytes) -> None:
        with self._lock:
            if self._outgoing.closed:
                raise BrokenPipeError
            self._outgoing.write(data)
            self._outgoing.flush()

    def skip_to_greeting(self) -> None:
        seen = b""
        while not seen.endswith(GREETING):
            seen = seen[-len(GREETING) :] + self._read(1)

    def close(self) -> None:
        """Tell the other end that nothing more will come, unless a write is stuck."""
        if self._lock.acquire(timeout=1):
            with contextlib.suppress(OSError):
                self._outgoing.close()
            self._lock.release()

    def _read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not select.select([self._incoming], [], [], self._silence_s)[0]:
                raise TimeoutError
            if not (part := os.read(self._incoming.fileno(), size - len(data))):
                raise ConnectionResetError
            data += part
        return bytes(data)


def _decoded(text: bytes, attached: bytes) -> dict[str, Any]:
    return dict(json.loads(text, object_hook=lambda value: attached if value == _BYTES else value))
