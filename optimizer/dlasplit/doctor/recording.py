"""The raw observations of `doctor --deep`, and the file in which `--out` saves them.

The file is JSON in format 1, whose keys are the field names here. So the records may only gain
fields with defaults.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from dlasplit.disk import write_whole
from dlasplit.doctor.records import Finding
from dlasplit_spaces.dla.targets import Chip, Target, target_of
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice, Plan, Precision
from dlasplit_workers.parsers.wiring import Origins

Purpose = Literal["placement", "format", "fallback", "limit", "dla-only", "loadable"]
"""What a build tests: a requested placement, an I/O format, fallback, the subgraph limit, an engine
without GPU layers, or a standalone loadable.
"""


@dataclass(frozen=True, kw_only=True)
class MachineRecord:
    """The kind of board, with nothing that tells one such board from another."""

    module: str
    tensorrt: str
    chip: Chip | None
    dla_cores: int
    power_mode: str
    clocks_locked: bool | None

    @property
    def dla(self) -> Target | None:
        """The DLA whose rules should hold here, if there is one."""
        major, minor = map(int, self.tensorrt.split(".")[:2])
        target = target_of(self.chip or "orin", (major, minor), has_dla=True)
        return target if self.dla_cores else None


@dataclass(frozen=True, kw_only=True)
class TaskRecord:
    """The record of one task in TensorRT's process. A skipped task has no reply and no error."""

    reply: dict[str, Any] | None = None
    error: str | None = None
    log: tuple[str, ...] = ()
    seconds: float = 0.0
    drift: float | None = None
    """For a run, the relative error of its outputs against ONNX Runtime's."""


@dataclass(frozen=True)
class LayerAnswer:
    """What `can_run_on_DLA` said of one layer of the parsed network."""

    node: str | None
    kind: str
    accepted: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CaseRecord:
    """The answers for one rule case. It has neither layers nor an error if time ran out first."""

    name: str
    graph: Graph
    precision: Precision | None = None
    layers: tuple[LayerAnswer, ...] | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class EngineRecord:
    """The record of building one plan and running its engine on the first DLA core."""

    name: str
    purpose: Purpose
    graph: Graph
    plan: Plan
    build: TaskRecord
    run: TaskRecord

    typed_choices: Mapping[str, Choice] | None = None
    origins: Origins | None = None
    """Under strong typing, the choices that the typed model has, and what its parts stand for."""


@dataclass(frozen=True, kw_only=True)
class Power:
    """The readings of the power rails while the board was idle."""

    rails: Mapping[str, float] = field(default_factory=dict)
    unreadable: int = 0
    """The number of the sensors' files that this user may not read."""


@dataclass(frozen=True, kw_only=True)
class Recording:
    """All that is needed to reach the findings again without the board."""

    machine: MachineRecord
    cases: tuple[CaseRecord, ...]
    case_steps: tuple[TaskRecord, ...]
    """The tasks that asked about the rule cases. Their logs keep only warnings and errors."""

    engines: tuple[EngineRecord, ...]
    other_cores: Mapping[int, TaskRecord]
    """The runs of the first working engine on each further DLA core, by the core's number."""

    load: TaskRecord
    """The run of that engine at full speed. The reply holds the fields of an `UnderLoad`."""

    power: Power
    reference_error: str | None = None
    """Why ONNX Runtime gave no outputs to compare with."""

    seconds: float
    budget_s: float


@dataclass(frozen=True, kw_only=True)
class DoctorReport:
    """The contents of the file: the recording, and the findings of the release that wrote it."""

    format: Literal[1]
    dlasplit: str
    findings: tuple[Finding, ...]
    recording: Recording


_REPORT = TypeAdapter(DoctorReport)


def write_report(report: DoctorReport, path: Path) -> None:
    write_whole(path, _REPORT.dump_json(report, exclude_defaults=True).decode() + "\n")


def read_report(path: Path) -> DoctorReport:
    try:
        return _REPORT.validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(
            f"{path} is not a report of `doctor --deep` in format 1 ({where}: {first['msg']}). "
            "Read it with the release that wrote it, or make it again."
        ) from error
