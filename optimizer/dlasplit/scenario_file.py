"""Reading a scenario file: the user's models, with their rates and deadlines."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from dlasplit import quantities
from dlasplit.study.settings import check_fps
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.space.definition import PRESETS
from dlasplit_spaces.text import known_name
from dlasplit_spaces.yaml_file import read_yaml
from dlasplit_workers.board import Arrangement

MOST_MODELS = 8

_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}"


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


class ModelEntry(BaseModel):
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
    timing_only: bool | None = None
    dla_only: bool | None = None
    max_drift: Annotated[float | None, _read_by(quantities.fraction_or_none)] = None
    max_subgraphs: int | None = Field(None, ge=0)
    validation_set: _Paths = Field((), alias="validate")
    labels: str | None = None
    metric: str | None = None
    max_metric_drop: Annotated[float | None, _read_by(quantities.fraction)] = None

    def files(self) -> dict[str, tuple[str, ...]]:
        """Return the paths that it names, by the option of a search that each stands for."""
        space = None if self.space and known_name(self.space, PRESETS) in PRESETS else self.space
        single = {"model": self.model, "space": space, "labels": self.labels}
        paths = {name: (path,) for name, path in single.items() if path}
        return paths | {
            name: own
            for name, own in (("calib", self.calib), ("validate", self.validation_set))
            if own
        }

    @field_validator("shape", mode="before")
    @classmethod
    def _read_shapes(cls, given: object) -> object:
        try:
            return _shapes(given)
        except ArgumentTypeError as error:
            raise ValueError(error) from None

    @model_validator(mode="after")
    def _check(self) -> "ModelEntry":
        if not re.fullmatch(_NAME, self.name):
            raise ValueError(
                f"{self.name!r} cannot name a folder. Use up to 40 letters, digits, - and _"
            )
        if bool(self.model) == bool(self.bundle):
            raise ValueError(f"give {self.name} either a model or a bundle")
        given = self.model_dump(by_alias=True, exclude_unset=True)
        unused = sorted(given.keys() - {"name", "bundle", "fps", "deadline_ms"})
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


class ScenarioFile(BaseModel):
    """The whole of a scenario file."""

    model_config = ConfigDict(extra="forbid")

    version: Literal["1"] = "1"
    arrangement: Arrangement | None = None
    models: tuple[ModelEntry, ...] = Field(min_length=1)

    @field_validator("models")
    @classmethod
    def _check(cls, models: tuple[ModelEntry, ...]) -> tuple[ModelEntry, ...]:
        if len(models) > MOST_MODELS:
            raise ValueError(
                f"a scenario may have {MOST_MODELS} models, not {len(models)}. Leave some out"
            )
        names = [model.name.lower() for model in models]
        if repeated := [model.name for model in models if names.count(model.name.lower()) > 1]:
            raise ValueError(f"two models are called {repeated[-1]!r}. Give each its own name")
        return models


def read_scenario_file(path: Path) -> ScenarioFile:
    if not (file := read_yaml(path, ScenarioFile, {"models": ModelEntry})):
        raise InputError(f"{path} is empty. List the scenario's models under `models:`.")
    return file
