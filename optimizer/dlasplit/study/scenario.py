"""The settings and the folder of a study that searches for a deployment.

Such a folder holds an ordinary study for each model, and a database of its own for the joint runs.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dlasplit.disk import AnyPath
from dlasplit.goal import Goal
from dlasplit.study.folder import StudyFolder
from dlasplit.study.serialization import read_record_file, write_record_file
from dlasplit.study.settings import BoardSettings, Budget, Settings
from dlasplit_spaces.runtimes import Runtime
from dlasplit_workers.board import Arrangement, Probe

SCENARIO_FORMAT = 2
"""The format of such a folder. It follows that of one model's study, so that a release which knows
only those asks for an upgrade."""

THREADED_RUNTIMES: tuple[Runtime, ...] = ("triton", "deepstream")
"""The runtimes that run all the engines of a deployment, as threads of one process."""

DeploymentObjective = Literal["gpu-time", "throughput", "energy"]


@dataclass(frozen=True, kw_only=True)
class ScenarioModel:
    """One model of a scenario, and what is asked of it."""

    name: str

    fps: float | None
    """The frames that arrive in a second or, for throughput, the fewest that it must run."""

    deadline_ms: float | None = None
    """The limit on its p99 latency. By default that is one frame, except for throughput."""

    batches: tuple[int, ...] = (1,)
    """The images in one inference. If that is searched, each size has a study of its own.

    A frame is one inference at the first size.
    """

    is_bundle: bool = False
    """Whether it is a bundle that runs as it is, and not a model to search."""

    def member_name(self, batch: int) -> str:
        """Return the name of its study or its bundle at one of its batch sizes."""
        return f"{self.name}@{batch}" if len(self.batches) > 1 else self.name


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """What the user asked of a search for a deployment."""

    name: str
    models: tuple[ScenarioModel, ...]
    objective: DeploymentObjective
    arrangement: Arrangement
    board_settings: BoardSettings

    budget: Budget
    """Its `trials` are the most builds of each model."""

    probe: Probe
    """What the first board said about itself, without any model's refusals."""

    seed: int = 0
    runtime: Runtime | None = None

    @property
    def goal(self) -> Goal:
        if self.objective == "throughput":
            return Goal(maximize=self.objective)
        return Goal(minimize=self.objective)

    @property
    def is_paced(self) -> bool:
        """Whether frames arrive at the models' rates. If not, every engine runs flat out."""
        return self.objective != "throughput"

    def model(self, name: str) -> ScenarioModel:
        return next(model for model in self.models if model.name == name)

    def at_rates(self, share: float) -> "Scenario":
        """Return the scenario with every model's rate multiplied by `share`."""
        models = (replace(model, fps=model.fps and share * model.fps) for model in self.models)
        return replace(self, models=tuple(models))

    def deadline_ms(self, model: ScenarioModel) -> float | None:
        """Return the limit on a model's p99 latency, with the default filled in."""
        return model.deadline_ms or (1000 / model.fps if model.fps and self.is_paced else None)

    def longest_latency_ms(self, model: ScenarioModel) -> float:
        """Return the latency beyond which an engine is of no use to a model, even alone."""
        period_ms = 1000 / model.fps if model.fps and self.is_paced else math.inf
        return min(period_ms, model.deadline_ms or math.inf)


class ScenarioFolder(StudyFolder):
    """The folder of a scenario's study. Its own trials are the joint runs."""

    def of_model(self, name: str) -> Path:
        """Return the folder of a model's study or bundle, given its `member_name`."""
        return self.models / name

    def read_scenario(self) -> Scenario:
        return read_record_file(self._settings, Scenario, SCENARIO_FORMAT)

    def write_scenario(self, scenario: Scenario) -> None:
        write_record_file(self._settings, scenario, version=SCENARIO_FORMAT)


def settings_in(path: AnyPath) -> Settings | Scenario:
    """Return the settings of a study of either kind. Both have a goal, a budget and boards."""
    folder = ScenarioFolder(path)
    return folder.read_scenario() if folder.holds_scenario() else folder.read_settings()
