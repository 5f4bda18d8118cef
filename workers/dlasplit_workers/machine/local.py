"""The machine that this process runs on."""

from __future__ import annotations

import contextlib
import getpass
import os
import shutil
import socket
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from dlasplit_spaces.errors import Outage, RunError
from dlasplit_workers import locks
from dlasplit_workers.machine import power, system, thermal
from dlasplit_workers.machine.protocol import (
    ChildResult,
    ChildTask,
    Readings,
    ThermalState,
    Together,
)
from dlasplit_workers.machine.subprocesses import RUNNER, ChildRunner
from dlasplit_workers.machine.timing_cache import TimingCache
from dlasplit_workers.machine.together import run_together

PYTHON_VARIABLE = "DLASPLIT_TRT_PYTHON"

_STOCK_PYTHONS = (
    "/usr/bin/python3",
    "/usr/bin/python3.8",
    "/usr/bin/python3.10",
    "/usr/bin/python3.12",
    "python3",
)
_CONTAINER_MARKERS = (".dockerenv", "run/.containerenv")
_FULL_BYTES = 1 << 20


class LocalMachine:
    """A `Machine` whose system files are under `root`, and whose children run `runner`'s code."""

    is_elsewhere = False

    def __init__(self, root: Path = system.ROOT, runner: Path = RUNNER) -> None:
        self._root, self._children = root, ChildRunner(runner)

    def pythons(self) -> list[str]:
        """Return the Python that the user chose, or else ours and the system's."""
        if chosen := os.environ.get(PYTHON_VARIABLE):
            if python := shutil.which(Path(chosen).expanduser()):
                return [str(python)]
            raise RunError(
                f"{PYTHON_VARIABLE} is {chosen!r}, which is no program. "
                "Set it to a Python that has TensorRT, such as /usr/bin/python3, or unset it."
            )
        # A virtual environment's Python is a link to a stock one, yet has packages of its own.
        distinct: dict[tuple[Path, Path], str] = {}
        for python in filter(None, map(shutil.which, (sys.executable, *_STOCK_PYTHONS))):
            distinct.setdefault((Path(python).parent.resolve(), Path(python).resolve()), python)
        return list(distinct.values())

    def readings(self) -> Readings:
        root, cache = self._root, system.cache_folder().absolute()
        existing = next(folder for folder in cache.parents if folder.exists())
        names = [socket.gethostname(), socket.gethostname().partition(".")[0]]
        with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
            names.append(getpass.getuser())
        return Readings(
            module=system.module(root),
            clocks_locked=system.clocks_locked(root),
            temperature_c=thermal.temperature_c(root),
            is_throttled=thermal.is_throttled(root),
            rails=dict(power.sensors(root)),
            unreadable_rails=len(power.unreadable(root)),
            is_container=any((root / marker).exists() for marker in _CONTAINER_MARKERS),
            cache_folder=str(existing),
            free_bytes=shutil.disk_usage(existing).free,
            private_names=names,
        )

    def power_mode(self) -> str:
        return system.power_mode()

    def reads_power(self) -> bool:
        return power.is_readable()

    def mean_watts(self, seconds: float) -> float | None:
        return power.mean_watts(seconds)

    def board_lock(self) -> AbstractContextManager[None]:
        return locks.board_lock()

    def timing_lock(self) -> AbstractContextManager[None]:
        return locks.timing_lock()

    def watching_temperature(self) -> AbstractContextManager[ThermalState]:
        return thermal.watching_temperature(self._root)

    def run(self, task: ChildTask) -> ChildResult:
        cache = TimingCache(task.timing_cache) if task.timing_cache else None
        if cache:
            cache.copy_to(Path(task.request["timing_cache"]))
        result = self._children.run(task)
        if shutil.disk_usage(folder := task.log.parent).free < _FULL_BYTES:
            mount = next(
                path for path in folder.resolve().parents if path.is_mount() or not path.name
            )
            raise Outage(f"The disk at {mount} is full. Free some space there.")
        if cache and result.has_succeeded:
            cache.update_from(Path(task.request["timing_cache"]))
        return result

    def run_together(self, tasks: Sequence[ChildTask], metered_s: float) -> Together:
        return run_together(self.run, tasks, metered_s)

    def close(self) -> None:
        self._children.close()
