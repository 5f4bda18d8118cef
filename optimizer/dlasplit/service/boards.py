"""The cluster's boards, with what the running searches know of them."""

import json
import os
import select
import subprocess
import sys
import threading
from typing import Any

from dlasplit.service.config import Config
from dlasplit.service.job_store import JobFolder
from dlasplit.service.schemas import Boards, BoardState
from dlasplit.study.status import StatusFile
from dlasplit_workers.cluster import monitor

_MONITOR_TIMEOUT_S = 30


class ClusterMonitor:
    """A watcher of the Ray cluster's nodes, which asks Ray through a child process."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._nodes: list[dict[str, Any]] | None = None

    def run(self, shutdown: threading.Event) -> None:
        """Keep the list of nodes current until `shutdown`. A silent child is replaced."""
        while self._config.cluster and not shutdown.is_set():
            command = [sys.executable, "-m", monitor.__name__, self._config.cluster]
            with subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"RAY_AUTH_MODE": "token"},
            ) as child:
                assert child.stdout
                while (
                    not shutdown.is_set()
                    and select.select([child.stdout], [], [], _MONITOR_TIMEOUT_S)[0]
                ):
                    if not (line := child.stdout.readline()):
                        break
                    if line.startswith((b"[]", b"[{")):
                        self._nodes = json.loads(line)
                child.kill()
            self._nodes = None
            shutdown.wait(5)

    def boards(self) -> Boards:
        """Return the cluster's nodes, merged with the boards that running searches report."""
        nodes = self._nodes
        found = {
            (node["name"], node["address"]): BoardState(
                name=node["name"],
                address=node["address"],
                state="free" if node["is_free"] else "working",
            )
            for node in nodes or ()
        }
        for job in JobFolder.every(self._config.root):
            statuses = StatusFile(job.study.path).read().boards if job.is_running() else {}
            for name, status in statuses.items():
                key = next((key for key in found if key[0] == name), (name, None))
                # A study that works on a board knows more of it than one that has lost it.
                is_in_use = key in found and found[key].study and found[key].state == "working"
                if not is_in_use:
                    found[key] = BoardState(
                        name=name, address=key[1], study=job.name, **vars(status)
                    )
        return Boards(
            cluster="none" if not self._config.cluster else "down" if nodes is None else "up",
            boards=sorted(found.values(), key=lambda board: board.name),
        )
