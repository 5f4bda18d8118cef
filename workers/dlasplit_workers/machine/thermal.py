"""Watching a Jetson's temperature and clocks. Nothing here changes either."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dlasplit_workers.machine import system
from dlasplit_workers.machine.protocol import ThermalState

_EVERY_S = 0.5
_SLOWS_CLOCKS = re.compile(r"devfreq|cpufreq|balanced")


def temperature_c(root: Path = system.ROOT) -> float | None:
    """Return the temperature of the hottest thermal zone, or `None` if there is none.

    Xavier's PMIC always reads 100 and a zone that is off reads -256, so both are left out.
    """
    zones = (root / "sys/class/thermal").glob("thermal_zone*")
    sensors = (zone for zone in zones if "PMIC" not in system.read(zone / "type"))
    readings = [_number(zone / "temp") / 1000 for zone in sensors]
    return max((degrees for degrees in readings if degrees > 0), default=None)


def is_throttled(root: Path = system.ROOT) -> bool:
    """Return whether the kernel cools by lowering a clock, or the GPU runs below its minimum."""
    for device in (root / "sys/class/thermal").glob("cooling_device*"):
        if _SLOWS_CLOCKS.search(system.read(device / "type")) and _number(device / "cur_state"):
            return True
    return any(
        0 < _number(gpu / "cur_freq") < _number(gpu / "min_freq") for gpu in system.gpus(root)
    )


@contextmanager
def watching_temperature(root: Path = system.ROOT) -> Iterator[ThermalState]:
    """Yield a `ThermalState` that a thread keeps up to date while the block runs."""
    state, is_over = ThermalState(), threading.Event()

    def watch() -> None:
        while True:
            state.peak_c = max(filter(None, (state.peak_c, temperature_c(root))), default=None)
            state.throttled |= is_throttled(root)
            if is_over.wait(_EVERY_S):
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield state
    finally:
        is_over.set()
        watcher.join()


def _number(path: Path) -> int:
    text = system.read(path).strip()
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else 0
