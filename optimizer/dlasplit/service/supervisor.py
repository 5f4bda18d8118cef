"""Starting each job that should run and does not: a new one, or one whose process has died."""

import logging
import os
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

from dlasplit.protocol import TOKEN_VARIABLE
from dlasplit.service import worker
from dlasplit.service.config import Config
from dlasplit.service.job_store import JobExit, JobFolder
from dlasplit.study.status import StatusFile
from dlasplit_spaces.errors import DlasplitError

_log = logging.getLogger(__name__)

MOST_AT_ONCE = 4

_MOST_PROCESSES = 12
_MOST_DEATHS = 8
_EVERY_S = 0.5
_LONGEST_PAUSE_S = 60
_KEEPS_DYING = (
    "The search keeps being killed, as when the head lacks memory. Mend that, then resume."
)
_RAY = {"RAY_gcs_rpc_server_reconnect_timeout_s": "30", "RAY_AUTH_MODE": "token"}


@dataclass
class _Start:
    process: "subprocess.Popen[bytes]"
    at: float
    in_vain: int
    """The starts before it that finished no trial."""

    deaths: int
    """How many of those a signal ended, in a row."""

    finished: int


class Supervisor:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._starts: dict[tuple[str, float], _Start] = {}
        self._children: list[subprocess.Popen[bytes]] = []
        self.turn = threading.Lock()
        """Held by whoever changes which jobs there are, or which should run."""

    def run(self, is_over: threading.Event) -> None:
        while not is_over.wait(_EVERY_S):
            self._children = [child for child in self._children if child.poll() is None]
            try:
                with self.turn:
                    self._start_due()
            except (OSError, DlasplitError) as error:
                _log.warning("Cannot start a search: %s", error)
                is_over.wait(5)

    def _start_due(self) -> None:
        jobs = [job for job in JobFolder.every(self._config.root) if not job.verdict()]
        idle = [job for job in jobs if not job.is_running()]
        running = [job for job in jobs if job not in idle]
        busy = sum(not StatusFile(job.study.path).read().waiting for job in running)
        room = min(MOST_AT_ONCE - busy, _MOST_PROCESSES - len(running))
        for job in idle:
            if room > 0 and self._start_if_due(job):
                room -= 1

    def _start_if_due(self, job: JobFolder) -> bool:
        """One that keeps ending without a new trial, as while the head is down, waits longer."""
        key, finished = (job.name, job.order().since), StatusFile(job.study.path).read().finished
        last = self._starts.get(key)
        in_vain = last.in_vain + 1 if last and last.finished == finished else 0
        if last and time.monotonic() - last.at < min(2**in_vain, _LONGEST_PAUSE_S):
            return False
        deaths = last.deaths + 1 if last and in_vain and (last.process.poll() or 0) < 0 else 0
        if deaths >= _MOST_DEATHS:
            job.conclude(JobExit(1, _KEEPS_DYING))
            return False
        with job.locked() as lock, job.output.open("wb") as log:
            if not lock or job.verdict():
                return False
            self._children.append(
                subprocess.Popen(
                    [sys.executable, "-m", worker.__name__, str(job.root), job.name],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self._environment(),
                    pass_fds=[lock.fileno()],
                    start_new_session=True,
                )
            )
        self._starts[key] = _Start(self._children[-1], time.monotonic(), in_vain, deaths, finished)
        return True

    def _environment(self) -> dict[str, str]:
        given = {
            worker.CLUSTER_VARIABLE: self._config.cluster or "",
            worker.STORAGE_VARIABLE: self._config.storage or "",
        }
        inherited = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
        return _RAY | inherited | given
