"""The Jetson modules that can be simulated."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from dlasplit_spaces.dla.targets import Chip, Version
from dlasplit_workers.simulator.roofline import Speeds

FITTED_FILE = Path(__file__).with_name("fitted.json")
"""Each chip's speeds on its AGX module at full power, from `python -m benchmarks.simulator_fit`."""

POWER_FILE = Path(__file__).with_name("power.json")
"""The watts of some modules, from `python -m benchmarks.contention_fit`."""

RELEASES: Mapping[Version, str] = {
    (8, 5): "8.5.2",
    (8, 6): "8.6.2",
    (10, 3): "10.3.0",
    (11, 4): "11.4.1",
}
"""TensorRT as JetPack 5.1, 6.0, 6.1 and 7.2.2 ship it."""

NEWEST_FITTED: Version = (10, 3)
"""The newest release with published timings behind the simulator. Later ones borrow its speeds."""


_UNCHECKED = ", unchecked"


class Power(NamedTuple):
    """A module's watts when idle, and what a busy GPU and each busy DLA core add to them."""

    idle: float
    gpu: float
    dla: float


@dataclass(frozen=True)
class Module:
    """A Jetson module, whose speeds are scaled from those fitted to its chip's AGX module."""

    name: str
    chip: Chip
    versions: tuple[Version, ...]
    """The releases of TensorRT that it has had, the oldest first."""

    power_of: str
    """The module whose power it has. For the AGX Xavier, none is published."""

    gpu: float = 1
    dla: float = 1
    memory: float = 1
    """`gpu`, `dla` and `memory` are published peak rates, relative to the AGX module's."""

    @property
    def default_version(self) -> Version:
        return min(self.versions[-1], NEWEST_FITTED)

    def name_under(self, tensorrt: Version) -> str:
        """Return the module's name, which says so if no published timing backs it there."""
        is_marked = tensorrt <= NEWEST_FITTED or self.name.endswith(_UNCHECKED)
        return self.name if is_marked else self.name + _UNCHECKED

    @property
    def speeds(self) -> Speeds:
        fitted = Speeds(**json.loads(FITTED_FILE.read_text())[self.chip])
        return fitted.scaled(gpu=self.gpu, dla=self.dla, memory=self.memory)

    @property
    def power(self) -> Power:
        return Power(**json.loads(POWER_FILE.read_text())[self.power_of])


MODULES: Mapping[str, Module] = {
    "agx-orin": Module("AGX Orin 64GB", "orin", tuple(RELEASES), "agx-orin"),
    "orin-nx": Module(
        "Orin NX 16GB, unchecked",
        "orin",
        ((8, 5), (8, 6), (10, 3)),
        "orin-nx",
        30 / 85,
        614 / 1600,
        102.4 / 204.8,
    ),
    "agx-xavier": Module("AGX Xavier", "xavier", ((8, 5),), "xavier-nx"),
    "xavier-nx": Module(
        "Xavier NX, unchecked", "xavier", ((8, 5),), "xavier-nx", 13 / 22, 1100 / 1400, 59.7 / 136.5
    ),
}
