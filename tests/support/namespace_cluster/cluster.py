"""A head, some boards and a laptop, started by the commands of deploy/'s units.

The boards run the real TensorRT board's code on the tests' double of TensorRT.
"""

import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import requests

from tests.support.namespace_cluster.machines import Machine

ROOT = Path(__file__).parents[3]
HEAD = "10.77.0.1"
SERVER = f"http://{HEAD}:8750"

_Value = TypeVar("_Value")

# By default Ray waits a minute for a silent node, which would make a run last hours.
_SHORT_HEALTH_CHECKS = {
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "3000",
    "RAY_health_check_failure_threshold": "3",
    "RAY_gcs_rpc_server_reconnect_timeout_s": "8",
}


class SystemdUnit:
    """A stand-in for systemd that runs a unit's command, and restarts it whenever it ends.

    Unlike systemd, it does not kill the processes that the command leaves behind.
    """

    def __init__(self, machine: Machine, role: str, environment: dict[str, str], log: Path) -> None:
        unit = dict(
            re.findall(r"(\w+)=(.*)", (ROOT / f"deploy/dlasplit-{role}.service").read_text())
        )
        assert unit["Restart"] == "always"
        program, *words = unit["ExecStart"].split()
        self._command = [*machine.enter, str(ROOT / "deploy" / Path(program).name), *words]
        self._environment, self._log, self._pause_s = environment, log, float(unit["RestartSec"])
        self._is_stopped = threading.Event()
        self.process = self._start()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()

    def close(self) -> None:
        self._is_stopped.set()
        self._keeper.join()
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)

    def _keep(self) -> None:
        while not self._is_stopped.wait(0.1):
            if self.process.poll() is not None and not self._is_stopped.wait(self._pause_s):
                self.process = self._start()

    def _start(self) -> subprocess.Popen[bytes]:
        with self._log.open("ab") as log:
            return subprocess.Popen(self._command, env=self._environment, stdout=log, stderr=log)


class BoardCluster:
    """A head with the service, a laptop, and any number of boards, joined by one bridge."""

    def __init__(self, stack: ExitStack, logs: Path, serve_flags: str, build_s: float) -> None:
        self._stack, self.logs, self._build_s = stack, logs, build_s
        self.state = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        (logs / "ray-token").write_text(secrets.token_hex(32))
        self.token = secrets.token_hex(16)
        self._environment = {
            **{name: value for name, value in os.environ.items() if "proxy" not in name.lower()},
            **_SHORT_HEALTH_CHECKS,
            "DLASPLIT_PYTHON": sys.executable,
            "DLASPLIT_STATE": str(self.state),
            "DLASPLIT_LOCK_DIR": str(self.state),
            "DLASPLIT_HEAD": f"{HEAD}:6379",
            "DLASPLIT_TOKEN": self.token,
            "DLASPLIT_SERVE_FLAGS": f"--host {HEAD} {serve_flags}",
            "RAY_AUTH_TOKEN_PATH": str(logs / "ray-token"),
        }
        self.switch = stack.enter_context(closing(Machine("switch", self.state)))
        self.switch.ip("link add name br0 up type bridge")
        self.laptop, self.head = self._machine("laptop", 100, 1), self._machine("head", 1, 600)
        self.boards: list[Machine] = []
        self.units = {role: self._unit(self.head, role, {}) for role in ("head", "serve")}

    def add_board(self, tensorrt: str = "10.3") -> Machine:
        """Start a board whose double is of this TensorRT release, and return its machine."""
        name = f"orin{len(self.boards) + 1}"
        self.boards.append(board := self._machine(name, 10 + len(self.boards), 200))
        double = {"folder": str(self.logs), "version": tensorrt, "dla_cores": 2, "fault": None}
        own = {
            "DLASPLIT_NAME": name,
            "DLASPLIT_TRT_PYTHON": sys.executable,
            "PYTHONPATH": str(ROOT / "tests/doubles"),
            "TENSORRT_DOUBLE": json.dumps(double | {"build_s": self._build_s}),
        }
        self.units[name] = self._unit(board, "board", own)
        return board

    def command(self, *words: object) -> subprocess.CompletedProcess[str]:
        """Run `dlasplit ... --server` on the laptop."""
        command = [sys.executable, "-m", "dlasplit", *map(str, words), "--server", SERVER]
        return subprocess.run(
            [*self.laptop.enter, *command],
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def get(self, path: str) -> Any:
        """Return the service's JSON answer for a route, or `None` while it gives none."""
        with self.laptop.network(), suppress(requests.RequestException), requests.Session() as web:
            web.trust_env = False
            answer = web.get(
                SERVER + path, headers={"Authorization": f"Bearer {self.token}"}, timeout=20
            )
            return answer.json() if answer.ok else None
        return None

    def until(self, condition: Callable[[], _Value], timeout_s: float = 240) -> _Value:
        """Poll `condition` until its value is true, and return that value."""
        deadline = time.monotonic() + timeout_s
        while not (value := condition()):
            if time.monotonic() > deadline:
                logs = [
                    path.read_text()[-3000:] for path in self.head.disk.glob("*/jobs/*/job.log")
                ]
                raise TimeoutError(f"See the logs in {self.logs}. The jobs said: {logs}")
            time.sleep(0.3)
        return value

    def _machine(self, name: str, number: int, disk_mb: int) -> Machine:
        machine = self._stack.enter_context(closing(Machine(name, self.state, disk_mb)))
        machine.plug_into(self.switch, f"{HEAD.rpartition('.')[0]}.{number}")
        return machine

    def _unit(self, machine: Machine, role: str, own: dict[str, str]) -> SystemdUnit:
        log = self.logs / f"{machine.name}-{role}.log"
        return self._stack.enter_context(
            closing(SystemdUnit(machine, role, self._environment | own, log))
        )


@contextmanager
def running_cluster(
    logs: Path, serve_flags: str = "", build_s: float = 1
) -> Iterator[BoardCluster]:
    """Start a cluster with no board yet, and yield it once the service answers."""
    with ExitStack() as stack:
        cluster = BoardCluster(stack, logs, serve_flags, build_s)
        cluster.until(lambda: cluster.get("/health"))
        yield cluster
