"""The program that serves a board's machine to a driver, over its standard input and output.

It lives as long as the link does. When that closes or falls silent, it ends its children, deletes
its scratch folder and exits, which frees its locks.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import json
import logging
import os
import shutil
import sys
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import Outage, RunError
from dlasplit_workers.machine.channel import GREETING, Channel
from dlasplit_workers.machine.local import LocalMachine
from dlasplit_workers.machine.protocol import ChildTask
from dlasplit_workers.machine.store import DISK_FULL, Store

LOG = "log"
"""The name of the children's log among the files that a task leaves."""


class Agent:
    """The calls that a driver can make. Their arguments and answers are plain JSON values."""

    def __init__(self, code: str) -> None:
        """`code` is the zip file that this module came from, which has the runner too."""
        store = self._store = Store()
        with zipfile.ZipFile(code) as archive:
            archive.extractall(store.scratch)
        runner = store.scratch / "dlasplit_workers/trt/runner"
        machine = self._machine = LocalMachine(runner=runner)
        self._folder = store.scratch / "task"
        self._entered: list[tuple[contextlib.ExitStack, Any]] = []
        questions = "pythons", "readings", "power_mode", "reads_power", "mean_watts"
        self.calls: dict[str, Callable[..., Any]] = {
            **{name: getattr(store, name) for name in ("take", "write", "seal")},
            **{name: getattr(machine, name) for name in questions},
            **{name: getattr(self, name) for name in ("enter", "leave", "run", "read")},
        }

    def enter(self, name: str) -> None:
        """Enter one of the machine's context managers: a lock, or the watch on the temperature."""
        stack = contextlib.ExitStack()
        self._entered.append((stack, stack.enter_context(getattr(self._machine, name)())))

    def leave(self) -> dict[str, Any]:
        """Leave the last that was entered, and return the fields of what it yielded."""
        stack, yielded = self._entered.pop()
        stack.close()
        return vars(yielded) if yielded else {}

    def run(self, tasks: str, metered_s: float | None) -> tuple[Any, dict[str, tuple[int, str]]]:
        """Run one task or, with `metered_s`, several together. Their inputs must have been sent.

        In the JSON of `tasks`, an input is `{"$input": HASH}`. An output is `{"$output": NAME}`,
        with the hash of any earlier contents. The answer has the size and hash of each file that is
        left, which can be read until the next task.
        """
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()
        inputs: set[str] = set()
        reused: list[Path] = []

        def located(value: dict[str, Any]) -> object:
            if "$input" in value:
                inputs.add(value["$input"])
                return self._store.scratch / value["$input"]
            if "$output" not in value:
                return value
            path = self._folder / value["$output"]
            if value["earlier"]:
                inputs.add(value["earlier"])
                shutil.copyfile(self._store.scratch / value["earlier"], path)
            if value["is_reused"]:
                reused.append(path)
            return path

        children = [ChildTask(*fields) for fields in json.loads(tasks, object_hook=located)]
        if metered_s is None:
            answer: object = self._machine.run(*children)
        else:
            answer = self._machine.run_together(children, metered_s)
        samples = {child.request.get("samples") for child in children}
        for digest in inputs:
            if self._store.scratch / digest in samples:
                self._store.keep_if_room(digest)
            else:
                (self._store.scratch / digest).unlink()
        left = (path for path in self._folder.iterdir() if path.is_file())
        files = {path.name: (path.stat().st_size, sha256(path)) for path in left}
        for path in filter(Path.exists, reused):
            self._store.add(path, files[path.name][1])
        return answer, files

    def read(self, name: str, offset: int) -> bytes:
        """Return a chunk of a file that the last task left."""
        return self._store.read(self._folder / name, offset)

    def close(self) -> None:
        self._machine.close()
        self._store.close()


class _Forwarder(logging.Handler):
    """Passes this process's log on to the driver."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel

    def emit(self, record: logging.LogRecord) -> None:
        self._channel.send({"log": record.getMessage()})


def _answer(channel: Channel, call: Callable[[], Any]) -> None:
    try:
        answer = {"value": call()}
    except RunError as error:
        answer = {"error": str(error), "is_outage": isinstance(error, Outage)}
    except Exception as error:
        is_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
        answer = {"error": DISK_FULL if is_full else f"{error!r}.", "is_outage": is_full}
    channel.send(answer)


def serve(code: str, silence_s: float) -> None:
    """Answer a driver's calls, one at a time, until the link is lost."""
    try:
        agent = Agent(code)
    except OSError as error:
        sys.exit(f"It cannot keep files: {error}. Free some space, or set XDG_CACHE_HOME there.")
    channel = Channel(sys.stdin.buffer, sys.stdout.buffer, silence_s)
    logging.basicConfig(level=logging.INFO, handlers=[_Forwarder(channel)])
    # Calls run in another thread, so that this one notices a lost link in the middle of a build.
    worker = ThreadPoolExecutor(1)
    try:
        channel.write(GREETING)
        channel.start_heartbeat()
        while True:
            message = channel.receive()
            call = functools.partial(agent.calls[message["call"]], *message["arguments"])
            worker.submit(_answer, channel, call)
    finally:
        agent.close()
        os._exit(0)
