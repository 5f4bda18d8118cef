"""What `doctor --deep` observed, before any judgement, and the file that `--out` keeps it in.

The file is JSON in format 1. Its records may only gain fields with defaults.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from dlasplit.disk import write_whole
from dlasplit.doctor.records import Finding
from dlasplit_spaces.dla.targets import Chip, Target
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Plan, Precision

Purpose = Literal["placement", "format", "fallback", "limit"]


@dataclass(frozen=True, kw_only=True)
class Machine:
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
        return Target(self.chip or "orin", (major, minor)) if self.dla_cores else None


@dataclass(frozen=True, kw_only=True)
class Step:
    """One task in TensorRT's process. With neither a reply nor an error, it was skipped."""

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
    """One rule case. With neither layers nor an error, time ran out before it."""

    name: str
    graph: Graph
    precision: Precision | None = None
    layers: tuple[LayerAnswer, ...] | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class EngineRecord:
    """One plan, built and then run on the first core."""

    name: str
    purpose: Purpose
    graph: Graph
    plan: Plan
    build: Step
    run: Step


@dataclass(frozen=True, kw_only=True)
class Power:
    """What the rails showed while the board was idle."""

    rails: Mapping[str, float] = field(default_factory=dict)
    unreadable: int = 0
    """The number of the sensors' files that this user may not read."""


@dataclass(frozen=True, kw_only=True)
class Recording:
    """All that is needed to reach the findings again without the board."""

    machine: Machine
    cases: tuple[CaseRecord, ...]
    case_steps: tuple[Step, ...]
    """The processes that were asked about the cases. Their logs keep only warnings and errors."""

    engines: tuple[EngineRecord, ...]
    other_cores: Mapping[int, Step]
    """The first engine that worked, run again on each further DLA core."""

    load: Step
    """That engine running flat out. The reply holds the fields of an `UnderLoad`."""

    power: Power
    reference_error: str | None = None
    """Why ONNX Runtime gave no outputs to compare with."""

    seconds: float
    budget_s: float


@dataclass(frozen=True, kw_only=True)
class Report:
    """The contents of the file."""

    format: Literal[1]
    dlasplit: str
    findings: tuple[Finding, ...]
    recording: Recording


_REPORT = TypeAdapter(Report)


def write_report(report: Report, path: Path) -> None:
    write_whole(path, _REPORT.dump_json(report, exclude_defaults=True).decode() + "\n")


def read_report(path: Path) -> Report:
    try:
        return _REPORT.validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the file"
        raise InputError(
            f"{path} is not a report of `doctor --deep` in format 1 ({where}: {first['msg']}). "
            "Read it with the release that wrote it, or make it again."
        ) from error
