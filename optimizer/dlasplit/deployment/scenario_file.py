"""Turning a scenario file, or the flags of one model, into the options of each model's study."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from dlasplit import quantities
from dlasplit.disk import as_paths
from dlasplit.goal import Goal
from dlasplit.options import GOAL_OPTIONS, OPTIONS, SearchOptions
from dlasplit.study.scenario import DeploymentObjective, ScenarioModel
from dlasplit.study.settings import check_fps
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.space.file import load_definition, preset_named
from dlasplit_spaces.yaml_file import read_yaml
from dlasplit_workers.board import Arrangement

MOST_MODELS = 8

_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}"
_NOT_FOR_DEPLOYMENTS = ("beside", "start_from", "front", "sampler", "dla_core")
_NOT_IN_THEIR_GOALS = ("min_dla_share", "max_gpu_time_ms")
_OF_ONE_MODEL = ("shapes", "validate", "labels")


def _read_by(read: Callable[[str], Any]) -> BeforeValidator:
    """Return a validator that reads a value as its flag does."""

    def validate(value: object) -> Any:
        try:
            return read(str(value))
        except ArgumentTypeError as error:
            raise ValueError(error) from None

    return BeforeValidator(validate)


def _shapes(given: object) -> dict[str, tuple[int, ...]]:
    """Read one shape as `--shape` takes it, or a shape for each input by its name."""
    by_name = given if isinstance(given, dict) else {"": given}
    read = {name: quantities.shape(str(sizes).replace("'", "")) for name, sizes in by_name.items()}
    return {name or in_text: sizes for name, (in_text, sizes) in read.items()}


_Paths = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


class _ModelEntry(BaseModel):
    """One item of a scenario's `models`."""

    model_config = ConfigDict(extra="forbid")

    name: str
    model: str | None = None
    bundle: str | None = None
    fps: Annotated[float | None, _read_by(quantities.rate)] = None
    deadline_ms: Annotated[float | None, _read_by(quantities.milliseconds)] = None
    shape: Mapping[str, tuple[int, ...]] | None = None
    space: str | None = None
    calib: _Paths = ()
    timing_only: bool = False
    max_drift: Annotated[float | None, _read_by(quantities.fraction_or_none)] = None
    max_subgraphs: int | None = None
    validation_set: _Paths = Field((), alias="validate")
    labels: str | None = None
    metric: str | None = None
    max_metric_drop: Annotated[float | None, _read_by(quantities.fraction)] = None

    @field_validator("shape", mode="before")
    @classmethod
    def _read_shapes(cls, given: object) -> object:
        try:
            return _shapes(given)
        except ArgumentTypeError as error:
            raise ValueError(error) from None

    @model_validator(mode="after")
    def _check(self) -> "_ModelEntry":
        if not re.fullmatch(_NAME, self.name):
            raise ValueError(
                f"{self.name!r} cannot name a folder. Use up to 40 letters, digits, - and _"
            )
        if bool(self.model) == bool(self.bundle):
            raise ValueError(f"give {self.name} either a model or a bundle")
        unused = sorted(self.model_fields_set - {"name", "bundle", "fps", "deadline_ms"})
        if self.bundle and unused:
            raise ValueError(f"the bundle {self.name} runs as it is, so leave {unused[0]} out")
        if self.deadline_ms is not None and not 0 < self.deadline_ms < float("inf"):
            raise ValueError(
                f"the deadline of {self.name} is {self.deadline_ms:g} ms. Give one above 0"
            )
        try:
            check_fps(self.fps)
        except InputError as error:
            raise ValueError(f"in {self.name}: {str(error).rstrip('.')}") from None
        return self


class _ScenarioFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal["1"] = "1"
    arrangement: Arrangement | None = None
    models: tuple[_ModelEntry, ...] = Field(min_length=1)

    @field_validator("models")
    @classmethod
    def _check(cls, models: tuple[_ModelEntry, ...]) -> tuple[_ModelEntry, ...]:
        if len(models) > MOST_MODELS:
            raise ValueError(
                f"a scenario may have {MOST_MODELS} models, not {len(models)}. Leave some out"
            )
        names = [model.name.lower() for model in models]
        if repeated := [model.name for model in models if names.count(model.name.lower()) > 1]:
            raise ValueError(f"two models are called {repeated[-1]!r}. Give each its own name")
        return models


class ModelRequest(NamedTuple):
    """One model of a new search, with the options of its own study or the path of its bundle."""

    model: ScenarioModel
    source: SearchOptions | Path


class ScenarioRequest(NamedTuple):
    """What a new search for a deployment is asked to do."""

    objective: DeploymentObjective
    arrangement: Arrangement
    models: list[ModelRequest]


def scenario_request(options: SearchOptions) -> ScenarioRequest:
    """Check a search's options and any scenario file, as far as that needs no model opened.

    The flags that describe a model hold for each model of a scenario that does not say otherwise.
    """
    objective = _objective(options)
    path = Path(options.model).expanduser()
    if options.has_scenario:
        if not (file := read_yaml(path, _ScenarioFile, {"models": _ModelEntry})):
            raise InputError(f"{path} is empty. List the scenario's models under `models:`.")
    else:
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", path.stem).lstrip("_-")[:40] or "model"
        file = _ScenarioFile(
            models=(_ModelEntry.model_validate({"name": name, "model": path.name}),)
        )
    requests = []
    for entry in file.models:
        try:
            requests.append(_model_request(entry, path.parent, options, objective))
        except InputError as error:
            raise (
                InputError(f"{path}, in {entry.name}: {error}") if options.has_scenario else error
            ) from None
    return ScenarioRequest(
        objective, options.arrangement or file.arrangement or "processes", requests
    )


def _objective(options: SearchOptions) -> DeploymentObjective:
    """Return the objective, and refuse the flags that have no meaning for a deployment."""
    goal = options.goal
    names = (*_NOT_FOR_DEPLOYMENTS, *(_OF_ONE_MODEL if options.has_scenario else ()))
    flags = [
        OPTIONS[name].flag for name in names if getattr(options, name) != OPTIONS[name].default
    ]
    flags += [GOAL_OPTIONS[name].flag for name in _NOT_IN_THEIR_GOALS if getattr(goal, name)]
    flags += ["--minimize transfer"] if goal.minimize == "transfer" else []
    if flags:
        kind = "a scenario" if options.has_scenario else "a search for throughput or energy"
        raise InputError(f"{flags[0]} does not go with {kind}. Leave it out.")
    return goal.maximize or ("energy" if goal.minimize == "energy" else "gpu-time")


def _model_request(
    entry: _ModelEntry, folder: Path, options: SearchOptions, objective: DeploymentObjective
) -> ModelRequest:
    def existing(name: str) -> Path:
        path = folder / Path(name).expanduser()
        if not path.exists() and not any(sign in name for sign in "*?["):
            raise InputError(f"There is no {path}. Check the path.")
        return path

    model = ScenarioModel(
        name=entry.name,
        fps=entry.fps or options.fps,
        deadline_ms=entry.deadline_ms or options.goal.max_latency_ms,
        is_bundle=bool(entry.bundle),
    )
    if not model.fps and objective != "throughput":
        where = "an `fps`" if options.has_scenario else "--fps"
        raise InputError(f"The search needs the model's frame rate. Give it {where}.")
    if entry.bundle:
        return ModelRequest(model, existing(entry.bundle))
    assert entry.model
    space = entry.space and (preset_named(entry.space) or folder / Path(entry.space).expanduser())
    if space:
        load_definition(space)
    limits = {
        name: getattr(entry, name)
        if name in entry.model_fields_set
        else getattr(options.goal, name)
        for name in ("max_drift", "max_subgraphs", "metric", "max_metric_drop")
    }
    own = replace(
        options,
        model=existing(entry.model),
        shapes=entry.shape or options.shapes,
        space=space or options.space,
        calib=list(map(existing, entry.calib)) or as_paths(options.calib) or None,
        validate=list(map(existing, entry.validation_set)) or options.validate,
        labels=existing(entry.labels) if entry.labels else options.labels,
        timing_only=entry.timing_only or options.timing_only,
        goal=Goal(minimize="gpu-time", **limits),
        trials=options.budget.trials,
        time_s=None,
        fps=None,
        arrangement=None,
    )
    if own.has_scenario:
        raise InputError(f"{entry.model} is a scenario. Give an ONNX file.")
    return ModelRequest(model, own)
