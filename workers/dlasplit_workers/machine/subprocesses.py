"""Running the runner's tasks in child processes, which may crash or hang."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import tempfile
import threading
from pathlib import Path

from dlasplit_spaces.errors import RunError
from dlasplit_workers.deadline import Deadline, Overrun
from dlasplit_workers.machine.protocol import ChildResult, ChildTask

RUNNER = Path(__file__).parents[1] / "trt/runner"

# Ray limits its workers to one thread, and a PYTHONHOME of ours would break another Python.
_NOT_INHERITED = ("OMP_NUM_THREADS", "PYTHONHOME")
_POLL_S = 0.25


class ChildRunner:
    """A launcher of child processes. Any thread may close it at any time, which kills them."""

    def __init__(self, runner: Path) -> None:
        self._launcher = runner / "launch.py"
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def run(self, task: ChildTask) -> ChildResult:
        """Run one task to its end."""
        python, name, request, log, timeout_s, max_s, _ = task
        with tempfile.TemporaryDirectory(prefix="child-", dir=log.parent) as folder:
            request_file, reply_file = Path(folder, "request.json"), Path(folder, "reply.json")
            request_file.write_text(json.dumps(request, default=os.fspath))
            command = [python, str(self._launcher), name, str(request_file), str(reply_file)]
            start = log.stat().st_size if log.exists() else 0
            # The child dies with the thread that starts it, so this thread must do the waiting.
            child = self._start(command, log)
            try:
                overrun = _wait(child, Deadline(timeout_s, max_s, lambda: log.stat().st_size))
            finally:
                self._end(child)
            self._check_open()
            try:
                # A whole reply counts even if TensorRT then crashed on its way out.
                return ChildResult(
                    json.loads(reply_file.read_text()), child.returncode, None, start
                )
            except (FileNotFoundError, ValueError):
                return ChildResult(None, child.returncode, overrun, start)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._running:
                child.kill()

    def _start(self, command: list[str], log: Path) -> subprocess.Popen[bytes]:
        environment = {
            name: value for name, value in os.environ.items() if name not in _NOT_INHERITED
        }
        with self._lock, log.open("ab") as output:
            self._check_open()
            # Nothing is written to its input: it exits when that closes.
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, env=environment
            )
            self._running.add(child)
        return child

    def _end(self, child: subprocess.Popen[bytes]) -> None:
        with self._lock:
            self._running.discard(child)
        child.kill()
        child.communicate()

    def _check_open(self) -> None:
        if self._closed:
            raise RunError("The board was closed before its work ended.")


def _wait(child: subprocess.Popen[bytes], deadline: Deadline) -> Overrun | None:
    """Wait until the child ends or is overdue."""
    while not (overrun := deadline.overrun()):
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_S)
            return None
    return overrun
