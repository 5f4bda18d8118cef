"""The faults that can be injected into a cluster of boards."""

import random
import signal
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.support.namespace_cluster.cluster import BoardCluster
from tests.support.namespace_cluster.machines import Machine
from tests.support.namespace_cluster.postgres import Postgres


@dataclass
class FaultInjector:
    """Injects faults into a cluster and its database, at random places and for random times."""

    cluster: BoardCluster
    database: Postgres
    rng: random.Random

    @property
    def faults(self) -> Mapping[str, Callable[[], bool]]:
        """The faults by name. Each returns whether it found a target, such as a running build."""
        cluster = self.cluster
        return {
            "kill -9 of a build": lambda: self._kill(cluster.boards, "launch.py build"),
            "kill -9 of a worker's process": lambda: self._kill(cluster.boards, "ray::BoardHost"),
            "kill -9 of a worker's node": lambda: self._kill(cluster.boards, "raylet/raylet "),
            "kill -9 of the driver": lambda: self._kill([cluster.head], "dlasplit.service.worker"),
            "kill -9 of the service": lambda: self._kill([cluster.head], "dlasplit serve"),
            "kill -9 of the head": lambda: self._kill([cluster.head], "gcs/gcs_server "),
            "a frozen board": self._freeze,
            "a cut-off board": self._cut_off,
            "a full disk": self._fill,
            "a database restart": self._restart_database,
        }

    def _kill(self, machines: list[Machine], pattern: str) -> bool:
        found = [process for machine in machines for process in machine.processes(pattern)]
        return bool(found) and _signal([self.rng.choice(found)], signal.SIGKILL)

    def _freeze(self) -> bool:
        processes = self.rng.choice(self.cluster.boards).processes()
        was_sent = _signal(processes, signal.SIGSTOP)
        self._pause(18)
        _signal(processes, signal.SIGCONT)
        return was_sent

    def _cut_off(self) -> bool:
        board = self.rng.choice(self.cluster.boards)
        self.cluster.switch.ip(f"link set dev {board.name} nomaster")
        self._pause(18)
        self.cluster.switch.ip(f"link set dev {board.name} master br0")
        return True

    def _fill(self) -> bool:
        filler = self.rng.choice([self.cluster.head, *self.cluster.boards]).disk / "filler"
        with filler.open("wb", buffering=0) as file, suppress(OSError):
            while file.write(bytes(2**20)):
                pass
        self._pause(6)
        filler.unlink()
        return True

    def _restart_database(self) -> bool:
        self.database.crash()
        self._pause(4)
        self.database.start()
        return True

    def _pause(self, most_s: float) -> None:
        """Sleep for a random time of up to `most_s`.

        Ray declares a silent board dead after about 12 s, so some boards come back in time and
        others do not.
        """
        time.sleep(self.rng.uniform(1, most_s))


def _signal(processes: Iterable[psutil.Process], number: signal.Signals) -> bool:
    """Send a signal to each process, and return whether any was still there to get it."""
    was_sent = False
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            was_sent = True
    return was_sent
