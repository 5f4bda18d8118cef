"""A machine behind ssh, on which each task's inputs are put and from which its outputs come."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from dlasplit_spaces.errors import RunError
from dlasplit_workers.machine.agent import LOG
from dlasplit_workers.machine.protocol import (
    ChildResult,
    ChildTask,
    Output,
    Readings,
    ThermalState,
    Together,
)
from dlasplit_workers.ssh.address import Address
from dlasplit_workers.ssh.link import Link, ssh_command
from dlasplit_workers.transfer import fetch_file, send_file


class SshMachine:
    """A `Machine` that connects at its first use."""

    is_elsewhere = True

    def __init__(self, address: Address) -> None:
        self._address, self._is_closed = address, False
        self._link: Link | None = None

    def connect(self) -> Link:
        if not self._link and not self._is_closed:
            self._link = Link(self._address, ssh_command(self._address))
        if not self._link or self._is_closed:
            self.close()
            raise RunError("The board was closed before its work ended.")
        return self._link

    def pythons(self) -> list[str]:
        return list(self._call("pythons"))

    def readings(self) -> Readings:
        return Readings(*self._call("readings"))

    def power_mode(self) -> str:
        return str(self._call("power_mode"))

    def reads_power(self) -> bool:
        return bool(self._call("reads_power"))

    def mean_watts(self, seconds: float) -> float | None:
        watts: float | None = self._call("mean_watts", seconds)
        return watts

    def board_lock(self) -> AbstractContextManager[None]:
        return self._entered("board_lock")

    def timing_lock(self) -> AbstractContextManager[None]:
        return self._entered("timing_lock")

    @contextmanager
    def watching_temperature(self) -> Iterator[ThermalState]:
        with self._entered("watching_temperature", state := ThermalState()):
            yield state

    def run(self, task: ChildTask) -> ChildResult:
        fields, log_start = self._run([task], None)
        return _result(fields, log_start)

    def run_together(self, tasks: Sequence[ChildTask], metered_s: float) -> Together:
        (results, has_started, watts), log_start = self._run(tasks, metered_s)
        return Together([_result(fields, log_start) for fields in results], has_started, watts)

    def close(self) -> None:
        self._is_closed = True
        if self._link:
            self._link.close()

    def _call(self, name: str, *arguments: object) -> Any:
        return self.connect().call(name, *arguments)

    @contextmanager
    def _entered(self, name: str, state: object = None) -> Iterator[None]:
        """Enter a context manager on the board, and copy what it yields there into `state`."""
        self._call("enter", name)
        try:
            yield
        except BaseException:
            with suppress(RunError):  # a lost agent has left it already
                self._call("leave")
            raise
        for field, value in self._call("leave").items():
            setattr(state, field, value)

    def _run(self, tasks: Sequence[ChildTask], metered_s: float | None) -> tuple[Any, int]:
        """Return the agent's answer, and where the children's output begins in the caller's log."""
        with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
            fetched_log = Path(folder, LOG)
            names = {fetched_log: LOG}

            def described(file: Path | Output) -> dict[str, Any]:
                if isinstance(file, Path):
                    return {"$input": send_file(self._call, file)}
                return {
                    "$output": names.setdefault(file.path, f"{len(names)}{file.path.suffix}"),
                    "earlier": send_file(self._call, file.path) if file.path.exists() else None,
                    "is_reused": file.is_reused,
                }

            sent = [task._replace(log=Output(fetched_log)) for task in tasks]  # type: ignore[arg-type]
            answer, files = self._call("run", json.dumps(sent, default=described), metered_s)
            for path, name in names.items():
                if name in files:
                    fetch_file(self._call, name, path, *files[name])
            with tasks[0].log.open("ab") as log:
                log_start = log.tell()
                log.write(fetched_log.read_bytes())
        return answer, log_start


def _result(fields: Sequence[Any], log_start: int) -> ChildResult:
    result = ChildResult(*fields)
    return result._replace(log_start=log_start + result.log_start)
