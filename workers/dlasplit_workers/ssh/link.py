"""Starting the agent on a board, and calling it. Its code is sent along with each connection."""

import contextlib
import functools
import io
import logging
import shlex
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dlasplit_spaces.errors import Outage, RunError
from dlasplit_workers.board import BoardGone
from dlasplit_workers.machine.channel import Channel
from dlasplit_workers.ssh.address import Address
from dlasplit_workers.ssh.refusals import explain_refusal

_log = logging.getLogger("dlasplit.boards")

SILENCE_S = 60
"""How long either end goes without hearing from the other before it gives the link up."""

_CLOSE_S = 3

_SENT_MODULES = {
    "dlasplit_spaces": ("errors.py", "digest.py"),
    "dlasplit_workers": ("deadline.py", "locks.py", "machine/*.py", "trt/runner/*.py"),
}

# It is one line without single quotes, so that any login shell passes it on. The zip file has no
# name on the disk, and goes with the process.
_BOOTSTRAP = (
    "import os, sys, tempfile; "
    'sys.version_info < (3, 8) and sys.exit("Its Python is older than 3.8."); '
    "code = tempfile.TemporaryFile(); "
    "[code.write(part) for part in iter(lambda: os.read(0, {size} - code.tell()), bytes())]; "
    "code.flush(); "
    'sys.path.insert(0, "/proc/self/fd/%d" % code.fileno()); '
    "from dlasplit_workers.machine.agent import serve; "
    "serve(sys.path[0], {silence_s})"
)


def agent_command() -> list[str]:
    """Return the command that starts the agent on a board, and reads its code from its input."""
    return ["python3", "-I", "-c", _BOOTSTRAP.format(size=len(_code()), silence_s=SILENCE_S)]


def ssh_command(address: Address) -> list[str]:
    """Return the command that starts the agent there. It never asks, and checks keys as usual."""
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": SILENCE_S // 3,
        "ServerAliveInterval": SILENCE_S // 3,
        "ClearAllForwardings": "yes",
        "RemoteCommand": "none",
    }
    flags = [f"-o{name}={value}" for name, value in options.items()]
    return ["ssh", "-T", *flags, *address.arguments(), shlex.join(agent_command())]


class Link:
    """A connection to the agent that `command` starts. Once it is lost, every call fails."""

    def __init__(self, address: Address, command: Sequence[str]) -> None:
        self._address, self._is_lost = address, False
        with tempfile.TemporaryFile() as errors:
            try:
                # In a session of its own it gets no Ctrl-C, which would pass for a lost board.
                self._process = process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    start_new_session=True,
                )
            except FileNotFoundError:
                raise RunError("This machine has no `ssh`. Install OpenSSH's client.") from None
            assert process.stdout and process.stdin
            self._channel = Channel(process.stdout, process.stdin, SILENCE_S)
            try:
                self._channel.write(_code())
                self._channel.skip_to_greeting()
            except OSError:
                self.close()
                errors.seek(0)
                said = errors.read().decode(errors="replace")
                raise RunError(explain_refusal(address, said)) from None
        self._channel.start_heartbeat()

    def call(self, name: str, *arguments: object) -> Any:
        """Return the answer to one of the agent's calls, or raise its error.

        A lost link is `BoardGone` only during `run`, since only then can a plan be the cause.
        """
        try:
            if self._is_lost:
                raise ConnectionResetError
            self._is_lost = True  # after Ctrl-C here, the next answer would be this call's
            self._channel.send({"call": name, "arguments": arguments})
            while "log" in (answer := self._channel.receive()):
                _log.info("%s: %s", self._address, answer["log"])
            self._is_lost = False
        except OSError:
            self.close()
            raise (BoardGone if name == "run" else Outage)("The link to it is lost.") from None
        if "error" in answer:
            raise (Outage if answer["is_outage"] else RunError)(answer["error"])
        return answer["value"]

    def close(self) -> None:
        self._channel.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_CLOSE_S)
        self._process.kill()
        self._process.wait()


@functools.cache
def _code() -> bytes:
    """Return a zip file of all that runs on a board. The packages' own `__init__` stay behind."""
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for package, patterns in _SENT_MODULES.items():
            folder = Path(sys.modules[package].__path__[0])
            archive.writestr(f"{folder.name}/__init__.py", "")
            for path in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
                archive.writestr(str(path.relative_to(folder.parent)), path.read_bytes())
    return data.getvalue()
