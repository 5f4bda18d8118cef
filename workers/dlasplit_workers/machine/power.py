"""Measuring a Jetson's power, from its power rails' sensors or else from tegrastats."""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from dlasplit_workers.machine import system

if TYPE_CHECKING:
    Rails = Mapping[str, float]
    """The watts on each power rail, by its name."""

UNREADABLE_REMEDY = (
    "Run `sudo chmod a+r /sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in*_label "
    "/sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/*_input`, which lasts until the next reboot. "
    "The service that deploy/install-board.sh installs gets access each time that it starts."
)
"""What to tell a user for whom `unreadable` finds files."""

_SENSORS = "sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*"
_EVERY_S = 0.05
_TEGRASTATS_START_S = 0.5
_WHOLE_MODULE = "VDD_IN"
_NO_RAILS = re.compile(r"NC|sum of shunt.*|VDDQ_VDD2_1V8AO")  # the last is fed by VIN_SYS_5V0


def mean_watts(seconds: float, root: Path = system.ROOT) -> float | None:
    """Return the whole module's mean power over the next `seconds`, or `None` if unavailable."""
    samples = _from_sensors(seconds, root) if sensors(root) else _from_tegrastats(seconds)
    totals = [module_watts(rails) for rails in samples if rails]
    return statistics.fmean(totals) if totals else None


def is_readable() -> bool:
    """Tell whether this user can measure the module's power."""
    return bool(sensors()) or mean_watts(_TEGRASTATS_START_S) is not None


def module_watts(rails: Rails) -> float:
    """Return the whole module's power: that of its input rail, or else the sum of its rails."""
    parts = (watts for name, watts in rails.items() if not _NO_RAILS.fullmatch(name))
    return rails.get(_WHOLE_MODULE, sum(parts))


def sensors(root: Path = system.ROOT) -> Rails:
    """Read each power rail once.

    The result is empty if any rail cannot be read, since the others would pass for the whole.
    """
    rails = {}
    for label in root.glob(f"{_SENSORS}/in*_label"):
        name, channel = system.read(label).strip(), label.name[len("in") : -len("_label")]
        if not _NO_RAILS.fullmatch(name):
            files = (label.with_name(f"{kind}{channel}_input") for kind in ("in", "curr"))
            try:
                millivolts, milliamps = (int(system.read(file)) for file in files)
            except ValueError:
                return {}
            if not name:
                return {}
            rails[name] = millivolts * milliamps / 1e6
    return rails


def unreadable(root: Path = system.ROOT) -> list[Path]:
    """Return the rails' files that exist but that this user may not read, as on JetPack 5."""
    patterns = ("in*_label", "in*_input", "curr*_input")
    files = (file for pattern in patterns for file in root.glob(f"{_SENSORS}/{pattern}"))
    return sorted(file for file in files if not os.access(file, os.R_OK))


def tegrastats_rails(line: str) -> Rails:
    """Return the power rails in one line of tegrastats' output."""
    return {name: int(now) / 1000 for name, now in re.findall(r"(\w+) (\d+)mW/", line)}


def _from_sensors(seconds: float, root: Path) -> Iterator[Rails]:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield sensors(root)
        time.sleep(_EVERY_S)


def _from_tegrastats(seconds: float) -> Iterator[Rails]:
    """Run tegrastats for `seconds`. It never ends by itself, so its last line may be cut short."""
    command = ["tegrastats", "--interval", str(round(_EVERY_S * 2000))]
    try:
        output = subprocess.run(command, capture_output=True, timeout=seconds).stdout
    except subprocess.TimeoutExpired as timeout:
        output = timeout.stdout or b""
    except OSError:
        output = b""
    return map(tegrastats_rails, output.decode(errors="replace").split("\n")[:-1])
