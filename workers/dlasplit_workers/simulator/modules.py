"""The Jetson modules that can be simulated."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from dlasplit_spaces.dla.targets import Chip, Version
from dlasplit_workers.simulator.roofline import Speeds

FITTED_FILE = Path(__file__).with_name("fitted.json")
"""Each chip's speeds on its AGX module at full power, from `python -m benchmarks.simulator_fit`."""

RELEASES: Mapping[Version, str] = {(8, 5): "8.5.2", (8, 6): "8.6.2", (10, 3): "10.3.0"}
"""TensorRT as JetPack 5.1, 6.0 and 6.1 ship it."""


@dataclass(frozen=True)
class Module:
    """A Jetson module, whose speeds are scaled from those fitted to its chip's AGX module."""

    name: str
    chip: Chip
    versions: tuple[Version, ...]
    """The releases of TensorRT that it has had, the default last."""

    gpu: float = 1
    dla: float = 1
    memory: float = 1
    """`gpu`, `dla` and `memory` are published peak rates, relative to the AGX module's."""

    @property
    def speeds(self) -> Speeds:
        fitted = Speeds(**json.loads(FITTED_FILE.read_text())[self.chip])
        return fitted.scaled(gpu=self.gpu, dla=self.dla, memory=self.memory)


MODULES: Mapping[str, Module] = {
    "agx-orin": Module("AGX Orin 64GB", "orin", tuple(RELEASES)),
    "orin-nx": Module(
        "Orin NX 16GB, unchecked", "orin", tuple(RELEASES), 30 / 85, 614 / 1600, 102.4 / 204.8
    ),
    "agx-xavier": Module("AGX Xavier", "xavier", ((8, 5),)),
    "xavier-nx": Module(
        "Xavier NX, unchecked", "xavier", ((8, 5),), 13 / 22, 1100 / 1400, 59.7 / 136.5
    ),
}
