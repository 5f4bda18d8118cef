"""What a real board needs of the machine that has the GPU, wherever that machine is."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from dlasplit_workers.deadline import Overrun


@dataclass(frozen=True)
class Output:
    """In a request, a file that the child writes or adds to. A `Path` is one that it only reads."""

    path: Path

    is_reused: bool = False
    """Whether later tasks will read it, so that another machine should keep a copy."""

    def __fspath__(self) -> str:
        return str(self.path)


class ChildTask(NamedTuple):
    """One of the runner's tasks, for a child process. All of its paths are the caller's own."""

    python: str
    name: str
    request: dict[str, Any]

    log: Path
    """The file to which the child's output is added."""

    timeout_s: float

    max_s: float | None = None
    """If it is set, the task may take that long, and `timeout_s` counts from its last output."""

    timing_cache: str | None = None
    """The name of the machine's cache that fills the request's `timing_cache`, and is updated."""


class ChildResult(NamedTuple):
    """The reply of a child process, and how it ended."""

    reply: dict[str, Any] | None
    """The task's reply, or `None` if the child wrote no whole one."""

    status: int
    """The exit status, or minus the signal."""

    overrun: Overrun | None = None
    """Why it was stopped, if it ran out of time."""

    log_start: int = 0
    """Where this child's output begins in the log, in bytes."""

    @property
    def has_succeeded(self) -> bool:
        return self.reply is not None and "error" not in self.reply


class Together(NamedTuple):
    """What came of running children together."""

    results: Sequence[ChildResult]

    has_started: bool
    """Whether every child had loaded its engines."""

    watts: float | None


class Readings(NamedTuple):
    """What a machine's system files say at one moment. A desktop or a container may lack any."""

    module: str | None
    clocks_locked: bool | None
    temperature_c: float | None
    is_throttled: bool
    rails: dict[str, float]

    unreadable_rails: int
    """The number of the power sensors' files that this user may not read."""

    is_container: bool
    cache_folder: str
    free_bytes: int

    private_names: Sequence[str]
    """The names of the machine and of the user."""


@dataclass
class ThermalState:
    """The highest temperature over some period, and whether the board throttled in it."""

    peak_c: float | None = None
    throttled: bool = False


class Machine(Protocol):
    """A machine with TensorRT. Calls come one at a time, but any thread may close it."""

    is_elsewhere: bool

    def pythons(self) -> list[str]:
        """Return the Pythons that may have TensorRT, in the order to try them."""
        ...

    def readings(self) -> Readings: ...

    def power_mode(self) -> str: ...

    def reads_power(self) -> bool: ...

    def mean_watts(self, seconds: float) -> float | None: ...

    def board_lock(self) -> AbstractContextManager[None]: ...

    def timing_lock(self) -> AbstractContextManager[None]: ...

    def watching_temperature(self) -> AbstractContextManager[ThermalState]:
        """Yield a state that is complete once the block has ended."""
        ...

    def run(self, task: ChildTask) -> ChildResult:
        """Run one task to its end. A full disk is an `Outage`."""
        ...

    def run_together(self, tasks: Sequence[ChildTask], metered_s: float) -> Together:
        """Run tasks that share a log from one start, and measure the power for `metered_s`."""
        ...

    def close(self) -> None:
        """End any children that are running."""
        ...
