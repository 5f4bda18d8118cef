"""The settings of a study. A field's key in `study.json` is its name or its `alias`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from dlasplit.disk import AnyPath, as_paths
from dlasplit.goal import Goal
from dlasplit.study.ends import StoredEnds
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.plan import Plan
from dlasplit_spaces.runtimes import Runtime
from dlasplit_workers.board import DEFAULT_BUILD_TIMEOUT_S, Probe

SamplerName = Literal["guided", "tpe", "nsga2", "random"]
Baselines = Literal["all", "needed"]

DEFAULT_TRIALS = 40
DEFAULT_BUILDS_PER_MODEL = 8

MAX_BUILD_S = 8 * 3600
"""Under the default timeout, this ends a build that reports progress and yet never finishes."""

_LEAST_FPS = 0.1


@dataclass(frozen=True, kw_only=True)
class BoardSettings:
    """Which boards to run on, and how. `resume` may name other boards of the same identity."""

    board: str | None
    """The `--board` SPEC, or `None` for a board object that was given to the Python API."""

    boards: int | None = None
    cluster: str | None = None
    module: str | None = None
    dla_core: int = 0
    build_timeout_s: float = DEFAULT_BUILD_TIMEOUT_S

    build_timeout_given: bool = False
    """Whether the user chose the timeout. Older studies show it only by a non-default value."""

    plugins: tuple[str, ...] = ()
    """The TensorRT plugin libraries that each board loads from its own disk."""

    def __post_init__(self) -> None:
        _check_whole(self.boards, "number of boards", least=1)
        _check_whole(self.dla_core, "DLA core", least=0)
        _check_seconds(self.build_timeout_s, "build timeout")

    @property
    def max_build_s(self) -> float | None:
        """How long a build that makes progress may take, or `None` if the timeout is fixed."""
        is_fixed = self.build_timeout_given or self.build_timeout_s != DEFAULT_BUILD_TIMEOUT_S
        return None if is_fixed else MAX_BUILD_S

    def with_build_timeout(self, seconds: float | None) -> "BoardSettings":
        """Return the settings with the user's timeout, if any, as a limit on each whole build."""
        if seconds is None:
            return self
        return replace(self, build_timeout_s=seconds, build_timeout_given=True)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The limits after which no more builds start. Both are totals over all runs of the study."""

    trials: int | None = None
    time_s: float | None = None

    def __post_init__(self) -> None:
        _check_whole(self.trials, "number of trials", least=1)
        _check_seconds(self.time_s, "time to search")

    def after(self, spent_s: float) -> "Budget":
        """Return this budget with its time added to that which a study has already spent."""
        return replace(self, time_s=self.time_s and spent_s + self.time_s)


@dataclass(frozen=True, kw_only=True)
class SamplerSettings:
    """Which sampler proposes the plans, its seed, and whether it explores the Pareto front."""

    sampler: SamplerName
    seed: int = 0
    front: bool = False

    def __post_init__(self) -> None:
        if self.sampler not in get_args(SamplerName):
            known = ", ".join(get_args(SamplerName))
            raise InputError(f"There is no sampler {self.sampler!r}. Choose one of {known}.")
        if self.front and self.sampler != "guided":
            raise InputError("--front needs the guided sampler. Leave out it or --sampler.")
        _check_whole(self.seed, "seed", least=0)


@dataclass(frozen=True)
class InitialTrial:
    """A plan that is built before the sampler is asked: a baseline, or an earlier study's best."""

    params: Mapping[str, str]
    baseline: str | None = None
    """For a baseline, its choice, such as `dla:int8`. `params` is then only the nearest point."""


@dataclass(frozen=True, kw_only=True)
class StoredVariant:
    """What is stored about a variant of the model beside its search space."""

    file: str
    model_sha256: str
    scales: Mapping[str, float]
    refusals: Mapping[str, str]

    name: str = ""
    """The name that its plans give. Earlier releases did not store it, and cut no model."""

    ends: StoredEnds | None = None


@dataclass(frozen=True, kw_only=True)
class BackgroundModel:
    """The model that runs on the GPU while the finalists are timed."""

    name: str
    model_sha256: str


@dataclass(frozen=True, kw_only=True)
class ValidationPaths:
    """Where the user's validation set is. It is too large to be copied into the study."""

    samples: tuple[str, ...]
    labels: str | None = None

    @classmethod
    def of(cls, samples: AnyPath | Sequence[AnyPath], labels: AnyPath | None) -> "ValidationPaths":
        """Return the paths as absolute ones, which hold wherever the study is resumed."""
        given = tuple(str(path.absolute()) for path in as_paths(samples))
        return cls(samples=given, labels=str(as_paths(labels)[0].absolute()) if labels else None)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user asked of a study, and what was found out before its first build."""

    model_name: str
    model_sha256: str
    """The hash of the prepared model that the study holds."""

    goal: Goal
    board_settings: BoardSettings = field(metadata={"alias": "where"})
    budget: Budget
    sampler_settings: SamplerSettings = field(metadata={"alias": "strategy"})
    timing_only: bool

    probe: Probe
    """What the first board said about itself. Every later board must have the same identity."""

    scales: Mapping[str, float] = field(default_factory=dict)

    samples: tuple[str, ...] = ()
    """The names of the samples on which accuracy is checked."""

    body_outputs: tuple[str, ...] = ()
    """For a model with a tail, the tensors on which drift is taken in place of its outputs."""

    validation: ValidationPaths | None = None
    """The set on which the finalists' metric is measured. Without one, the samples serve."""

    has_explicit_accuracy_limit: bool = field(
        default=False, metadata={"alias": "insists_on_accuracy"}
    )
    """Whether the user set a limit on accuracy. A board that returns no outputs is then refused."""

    images: Mapping[str, Any] | None = None
    """How the images were preprocessed, in the keys of a space file."""

    initial_trials: tuple[InitialTrial, ...] = field(default=(), metadata={"alias": "starts"})
    """The best plans of the study that this one started from."""

    rewritten: tuple[StoredVariant, ...] = ()
    """The rewritten variants of the model, in the order in which the search space has them."""

    baselines: Baselines = "all"
    """Whether to build all baselines, or only those that may win or teach."""

    runtime: Runtime | None = None
    beside: BackgroundModel | None = None
    fps: float | None = None

    def ends_ms_of(self, plan: Plan) -> float | None:
        """Return the time of the ends that run around a plan's engine, if its variant was cut."""
        ends = next((one.ends for one in self.rewritten if one.name == plan.variant), None)
        return ends.ms if ends else None

    @property
    def has_load(self) -> bool:
        """Whether the finalists are also run at a frame rate or beside another model."""
        return bool(self.beside or self.fps)


def plugin_paths(plugins: AnyPath | Sequence[AnyPath] | None) -> tuple[str, ...]:
    """Return the libraries' paths. One that is not here is left for the board's loader to find."""
    return tuple(str(path.absolute() if path.exists() else path) for path in as_paths(plugins))


def check_baselines(baselines: str | None) -> None:
    if baselines not in (None, *get_args(Baselines)):
        known = " or ".join(get_args(Baselines))
        raise InputError(f"Cannot build {baselines!r} baselines. Give --baselines {known}.")


def check_fps(fps: float | None) -> None:
    if fps is not None and not _LEAST_FPS <= fps < math.inf:
        raise InputError(f"The frame rate is {fps:g}. Give {_LEAST_FPS} frames a second or more.")


def _check_whole(number: int | None, name: str, least: int) -> None:
    if number is not None and not (isinstance(number, int) and number >= least):
        raise InputError(f"The {name} is {number!r}. Give a whole number, {least} or more.")


def _check_seconds(seconds: float | None, name: str) -> None:
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"The {name} is {seconds:g} s. Give a time above 0.")
