"""The bodies of the service's requests and answers."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from dlasplit.figures import Objective
from dlasplit.goal import Goal
from dlasplit.results import Summary
from dlasplit.study.settings import SamplerName
from dlasplit_spaces.runtimes import Runtime

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
UPLOAD_PATTERN = r"^[0-9a-f]{32}$"

State = Literal["queued", "waiting", "running", "stopping", "stopped", "finished", "failed"]
Whole = Annotated[int, Field(ge=0, lt=2**31)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_max_length=4096)


class GoalRequest(_Request):
    """The goal flags, under the names of `dlasplit.Goal`."""

    minimize: Objective = "latency"
    min_dla_share: float | None = None
    max_latency_ms: float | None = None
    max_gpu_time_ms: float | None = None
    max_subgraphs: Whole | None = None
    max_drift: float | None = None
    metric: str | None = None
    max_metric_drop: float | None = None

    def goal(self) -> Goal:
        return Goal(**self.model_dump())


class BundleRequest(GoalRequest):
    """What is not given stays as in the study."""

    trial: Whole | None = None
    runtime: Runtime | None = None


class ResumeRequest(_Request):
    trials: Whole | None = None
    time_s: float | None = None
    boards: Annotated[int, Field(ge=1, le=64)] | None = None
    build_timeout_s: float | None = None


class SearchRequest(ResumeRequest):
    """The arguments of `dlasplit.search`. Files are named by their paths within the upload."""

    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    upload: Annotated[str, Field(pattern=UPLOAD_PATTERN)]
    model: str
    space: str = "default"
    calib: list[str] = []
    board: str = "local"
    module: str | None = None
    dla_core: Whole = 0
    shapes: dict[str, list[Whole]] = {}
    timing_only: bool = False
    runtime: Runtime | None = None
    goal: GoalRequest = GoalRequest()
    beside: str | None = None
    fps: float | None = None
    sampler: SamplerName = "guided"
    seed: Whole = 0
    front: bool = False
    start_from: Annotated[str, Field(pattern=NAME_PATTERN)] | None = None


class SignIn(_Request):
    token: str


class Upload(BaseModel):
    id: str
    max_bytes: int


class Study(BaseModel):
    name: str
    model: str
    state: State
    message: str
    exit_status: int | None = Field(description="What the command would have ended with.")
    board: str | None
    finished: int
    total: int | None
    best_latency_ms: float | None


class BoardState(BaseModel):
    name: str
    address: str | None
    state: Literal["free", "working", "lost", "set aside", "left out"]
    study: str | None = None
    why: str | None = None
    temperature_c: float | None = None


class Boards(BaseModel):
    cluster: Literal["none", "up", "down"]
    boards: list[BoardState]


class Health(BaseModel):
    """The versions that every board must have too."""

    dlasplit: str
    ray: str
    python: str


class Refusal(BaseModel):
    detail: str
    summary: Summary | None = Field(None, description="Where no plan meets the limits.")
