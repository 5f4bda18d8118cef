"""Watching a Jetson's temperature and clocks. Nothing here changes either."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dlasplit_workers.trt import machine

_EVERY_S = 0.5
_SLOWS_CLOCKS = re.compile(r"devfreq|cpufreq|balanced")


@dataclass
class ThermalState:
    peak_c: float | None = None
    throttled: bool = False


def temperature_c(root: Path = machine.ROOT) -> float | None:
    """Of the hottest zone. Xavier's PMIC always reads 100, and one that is off reads -256."""
    zones = (root / "sys/class/thermal").glob("thermal_zone*")
    real = (zone for zone in zones if "PMIC" not in machine.read(zone / "type"))
    readings = [_number(zone / "temp") / 1000 for zone in real]
    return max((degrees for degrees in readings if degrees > 0), default=None)


def is_throttled(root: Path = machine.ROOT) -> bool:
    """Whether the kernel cools by lowering a clock, or the GPU runs below its own lowest."""
    for device in (root / "sys/class/thermal").glob("cooling_device*"):
        if _SLOWS_CLOCKS.search(machine.read(device / "type")) and _number(device / "cur_state"):
            return True
    return any(0 < _number(g / "cur_freq") < _number(g / "min_freq") for g in machine.gpus(root))


@contextmanager
def watching_temperature(root: Path = machine.ROOT) -> Iterator[ThermalState]:
    """The worst that is seen while the block runs."""
    heat, is_over = ThermalState(), threading.Event()

    def watch() -> None:
        while True:
            heat.peak_c = max(filter(None, (heat.peak_c, temperature_c(root))), default=None)
            heat.throttled |= is_throttled(root)
            if is_over.wait(_EVERY_S):
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield heat
    finally:
        is_over.set()
        watcher.join()


def _number(path: Path) -> int:
    text = machine.read(path).strip()
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else 0
