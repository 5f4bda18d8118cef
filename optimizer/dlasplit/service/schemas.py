"""The bodies of the service's requests and answers."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, create_model

from dlasplit.goal import Goal
from dlasplit.options import GOAL_OPTIONS, SEARCH_GOAL_OPTIONS, FileKind, Option, SearchOptions
from dlasplit.protocol import NAME_PATTERN, SERVICE_RESUME_OPTIONS, SERVICE_SEARCH_OPTIONS
from dlasplit.results import Summary
from dlasplit_spaces.runtimes import Runtime
from dlasplit_spaces.space.definition import PRESETS
from dlasplit_workers.specs import LOCAL

UPLOAD_PATTERN = r"^[0-9a-f]{32}$"

State = Literal["queued", "waiting", "running", "stopping", "stopped", "finished", "failed"]
Whole = Annotated[int, Field(ge=0, lt=2**31)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_max_length=4096)


_AnyRequest = TypeVar("_AnyRequest", bound=_Request)


def _with_options(
    options: Mapping[str, Option],
) -> Callable[[type[_AnyRequest]], type[_AnyRequest]]:
    """Return a decorator that gives a request a field for each option that it does not declare.

    A request declares an option itself only to restrict it further than the Python API does.
    """

    def extend(request: type[_AnyRequest]) -> type[_AnyRequest]:
        added: dict[str, Any] = {
            name: _json_field(option)
            for name, option in options.items()
            if name not in request.model_fields
        }
        with warnings.catch_warnings():
            # The option `validate` hides a method that pydantic has deprecated and no longer calls.
            warnings.filterwarnings("ignore", 'Field name "validate"')
            return create_model(
                request.__name__,
                __base__=request,
                __doc__=request.__doc__,
                __module__=__name__,
                **added,
            )

    return extend


def _json_field(option: Option) -> tuple[Any, Any]:
    """Return an option's type and default in a request, where a file is a path in the upload."""
    if option.file is FileKind.SAMPLES:
        return list[str], []
    kind: Any = option.value_type
    if option.file:
        kind = str
    elif kind is int:
        kind = Whole
    return (kind | None if option.default is None else kind), option.default


class _GoalFields(_Request):
    max_drift: float | Literal["none"] | None = None


@_with_options(SEARCH_GOAL_OPTIONS)
class GoalRequest(_GoalFields):
    """The goal flags, under the names of `dlasplit.Goal`."""

    def goal(self) -> Goal:
        return Goal(**self.model_dump())


@_with_options(GOAL_OPTIONS)
class BundleRequest(_GoalFields):
    """The choice of a plan to export. What is not given stays as in the study."""

    trial: Whole | None = None
    runtime: Runtime | None = None


@_with_options(SERVICE_RESUME_OPTIONS)
class ResumeRequest(_Request):
    """The options that change when a study is resumed. What is not given stays as it is."""

    boards: Annotated[int, Field(ge=1, le=64)] | None = None


@_with_options(SERVICE_SEARCH_OPTIONS)
class SearchRequest(ResumeRequest):
    """The arguments of `dlasplit.search`. Files are named by their paths within the upload."""

    name: Annotated[str, Field(pattern=NAME_PATTERN)]
    upload: Annotated[str, Field(pattern=UPLOAD_PATTERN)]
    model: str
    board: str = LOCAL
    shapes: dict[str, list[Whole]] = {}
    goal: GoalRequest = GoalRequest()
    start_from: Annotated[str, Field(pattern=NAME_PATTERN)] | None = None

    @property
    def has_validation_set(self) -> bool:
        return bool(self.model_dump()["validate"])

    def files(self) -> Iterator[tuple[FileKind, str]]:
        """Yield the kind and the path of every file that the request names in its upload."""
        for _, kind, value in self._file_options():
            for path in value if kind is FileKind.SAMPLES else [value]:
                yield kind, path

    def options(self, files: Path) -> SearchOptions:
        """Return the checked options, with the upload's files in the folder `files`.

        `start_from` is still a study's name, and the operator's options are not set.
        """
        values = {name: getattr(self, name) for name in SERVICE_SEARCH_OPTIONS}
        for name, kind, value in self._file_options():
            is_list = kind is FileKind.SAMPLES
            values[name] = [files / path for path in value] if is_list else files / value
        return SearchOptions(**values, goal=self.goal.goal())

    def _file_options(self) -> Iterator[tuple[str, FileKind, Any]]:
        """Yield the name, kind of file and value of each option that names files."""
        for name, option in SERVICE_SEARCH_OPTIONS.items():
            value = getattr(self, name)
            is_preset = option.file is FileKind.SPACE and value in PRESETS
            if option.file and value is not None and not is_preset:
                yield name, option.file, value


class SignIn(_Request):
    """The token that a browser exchanges for a cookie."""

    token: str


class Upload(BaseModel):
    """A new, empty upload, and the most that its files may add up to."""

    id: str
    max_bytes: int


class Study(BaseModel):
    """The state and the progress of a study."""

    name: str
    model: str
    state: State
    message: str
    exit_status: int | None = Field(description="The exit status of the same search, run locally.")
    board: str | None
    simulated: bool = False
    finished: int
    total: int | None
    build_minutes: float | None = None
    best_latency_ms: float | None


class BoardState(BaseModel):
    """A board, and the study that uses it, if any."""

    name: str
    address: str | None
    state: Literal["free", "working", "lost", "set aside", "left out"]
    study: str | None = None
    why: str | None = None
    temperature_c: float | None = None


class Boards(BaseModel):
    """The known boards, and whether the Ray head answers."""

    cluster: Literal["none", "up", "down"]
    boards: list[BoardState]


class Health(BaseModel):
    """The service's versions, which every board must have too."""

    dlasplit: str
    ray: str
    python: str


class Refusal(BaseModel):
    """The body of every error."""

    detail: str
    summary: Summary | None = Field(None, description="Given if no plan meets the limits.")
