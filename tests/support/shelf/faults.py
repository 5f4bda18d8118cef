"""What goes wrong on a shelf of boards. Each fault says whether it found anything to strike."""

import random
import signal
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.support.shelf.cluster import Shelf
from tests.support.shelf.machines import Machine
from tests.support.shelf.postgres import Postgres


@dataclass
class Gremlin:
    shelf: Shelf
    database: Postgres
    rng: random.Random

    @property
    def faults(self) -> Mapping[str, Callable[[], bool]]:
        shelf = self.shelf
        return {
            "kill -9 of a build": lambda: self._kill(shelf.boards, "launch.py build"),
            "kill -9 of a worker's process": lambda: self._kill(shelf.boards, "ray::BoardHost"),
            "kill -9 of a worker's node": lambda: self._kill(shelf.boards, "raylet/raylet "),
            "kill -9 of the driver": lambda: self._kill([shelf.head], "dlasplit.service.worker"),
            "kill -9 of the service": lambda: self._kill([shelf.head], "dlasplit serve"),
            "kill -9 of the head": lambda: self._kill([shelf.head], "gcs/gcs_server "),
            "a frozen board": self._freeze,
            "a cut-off board": self._cut_off,
            "a full disk": self._fill,
            "a database restart": self._restart_database,
        }

    def _kill(self, machines: list[Machine], saying: str) -> bool:
        found = [process for machine in machines for process in machine.processes(saying)]
        return bool(found) and _signal([self.rng.choice(found)], signal.SIGKILL)

    def _freeze(self) -> bool:
        processes = self.rng.choice(self.shelf.boards).processes()
        struck = _signal(processes, signal.SIGSTOP)
        self._pause(18)
        _signal(processes, signal.SIGCONT)
        return struck

    def _cut_off(self) -> bool:
        board = self.rng.choice(self.shelf.boards)
        self.shelf.switch.ip(f"link set dev {board.name} nomaster")
        self._pause(18)
        self.shelf.switch.ip(f"link set dev {board.name} master br0")
        return True

    def _fill(self) -> bool:
        ballast = self.rng.choice([self.shelf.head, *self.shelf.boards]).disk / "ballast"
        with ballast.open("wb", buffering=0) as file, suppress(OSError):
            while file.write(bytes(2**20)):
                pass
        self._pause(6)
        ballast.unlink()
        return True

    def _restart_database(self) -> bool:
        self.database.crash()
        self._pause(4)
        self.database.start()
        return True

    def _pause(self, most_s: float) -> None:
        """A silent board is declared dead after about 12 s, so not all come back in time."""
        time.sleep(self.rng.uniform(1, most_s))


def _signal(processes: Iterable[psutil.Process], number: signal.Signals) -> bool:
    struck = False
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
            struck = True
    return struck
