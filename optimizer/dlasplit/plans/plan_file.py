"""Reading dlasplit's own plan file."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dlasplit.plans.records import GivenPlan, Rule
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.plan import (
    CHOICE_NAMED,
    Device,
    IoFormat,
    Precision,
    RewriteName,
    TacticSource,
)
from dlasplit_spaces.space.definition import Names, Words, lowercase_word
from dlasplit_spaces.yaml_file import read_yaml

_Word = BeforeValidator(lowercase_word)
_Choice = Literal["gpu:fp32", "gpu:fp16", "gpu:int8", "dla:fp16", "dla:int8"]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Rule(_Section):
    device: Annotated[Device, _Word] | None = None
    precision: Annotated[Precision, _Word] | None = None
    first: str | None = Field(None, alias="from")
    last: str | None = Field(None, alias="to")
    count: int | None = Field(None, gt=0)
    match: Names | None = None
    module: Names | None = None
    op: Names | None = None

    @model_validator(mode="after")
    def _says_something(self) -> "_Rule":
        if not (self.first or self.last or self.match or self.module or self.op):
            raise ValueError("say which layers are meant: `from` and `to`, `match`, `module`, `op`")
        if not (self.device or self.precision):
            raise ValueError("say how the layers run, with `device` or `precision`")
        return self


class _Build(_Section):
    tactic_sources: Words[TacticSource] | None = None
    workspace_mib: int | None = Field(default=None, gt=0)
    optimization_level: int | None = None
    dla_sram_kib: int | None = None
    sparse_weights: bool | None = None
    adjust_for_dla: bool | None = None
    dla_only: bool | None = None
    inputs: Words[IoFormat] = ()
    outputs: Words[IoFormat] = ()


class _PlanFile(_Section):
    version: Literal["1"] = "1"
    default: Annotated[_Choice, _Word] | None = None
    rewrites: Words[Literal[RewriteName, "cut-ends"]] = ()
    build: _Build = _Build()
    layers: tuple[_Rule, ...] = ()


def read_plan_file(path: Path, source: str) -> GivenPlan:
    file = read_yaml(path, _PlanFile, {"layers": _Rule, "build": _Build})
    if not file or not (file.default or file.layers):
        raise InputError(f"{source} has no `layers`. `dlasplit plan` writes a file to start from.")
    return GivenPlan(
        source=source,
        default=CHOICE_NAMED.get(file.default or ""),
        rules=[Rule(**rule.model_dump()) for rule in file.layers],
        rewrites=file.rewrites,
        options=file.build.model_dump(exclude_none=True, exclude={"inputs", "outputs"}),
        inputs=file.build.inputs,
        outputs=file.build.outputs,
    )


def is_replaceable(path: Path) -> bool:
    """Tell whether a path is an empty file or a plan file, so that a new plan may replace it."""
    with suppress(InputError):
        return path.is_file() and (not path.stat().st_size or bool(read_plan_file(path, str(path))))
    return False
