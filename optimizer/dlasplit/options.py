"""The options of a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from dlasplit.disk import AnyPath
from dlasplit.goal import Goal
from dlasplit.names import runtime_name, sampler_name
from dlasplit.study.settings import (
    DEFAULT_TRIALS,
    BoardSettings,
    Budget,
    SamplerName,
    SamplerSettings,
    check_fps,
)
from dlasplit_spaces.runtimes import Runtime, check_runtime
from dlasplit_workers.board import Board
from dlasplit_workers.specs import LOCAL, spec_or_object


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """All that the user chooses for a new search, under the names of `dlasplit.search`."""

    model: AnyPath
    board: str | Board = LOCAL
    boards: int | None = None
    cluster: str | None = None
    module: str | None = None
    dla_core: int = 0
    build_timeout_s: float | None = None
    storage: str | None = None
    space: AnyPath = "default"
    shapes: Mapping[str, Sequence[int]] | None = None
    calib: AnyPath | Sequence[AnyPath] | None = None
    timing_only: bool = False
    runtime: Runtime | None = None
    goal: Goal = field(default_factory=Goal)
    beside: AnyPath | None = None
    fps: float | None = None
    trials: int | None = None
    time_s: float | None = None
    sampler: SamplerName = "guided"
    seed: int = 0
    front: bool = False
    start_from: AnyPath | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "sampler", sampler_name(self.sampler))
        object.__setattr__(self, "runtime", self.runtime and runtime_name(self.runtime))
        # Each of these records checks its own fields.
        _ = self.board_settings, self.budget, self.sampler_settings
        check_runtime(self.runtime)
        check_fps(self.fps)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "SearchOptions":
        """Pick the options out of a function's arguments. `None` stands for the default."""
        names = [row.name for row in fields(cls) if arguments.get(row.name) is not None]
        return cls(**{name: arguments[name] for name in names})

    @property
    def board_settings(self) -> BoardSettings:
        spec, _ = spec_or_object(self.board, self.boards, self.cluster)
        return BoardSettings(
            board=spec,
            boards=self.boards,
            cluster=self.cluster,
            module=self.module,
            dla_core=self.dla_core,
        ).with_build_timeout(self.build_timeout_s)

    @property
    def own_board(self) -> Board | None:
        """The board object that the caller passed in place of a spec, if any."""
        return None if isinstance(self.board, str) else self.board

    @property
    def budget(self) -> Budget:
        if self.trials is None and self.time_s is None:
            return Budget(trials=DEFAULT_TRIALS)
        return Budget(trials=self.trials, time_s=self.time_s)

    @property
    def sampler_settings(self) -> SamplerSettings:
        return SamplerSettings(sampler=self.sampler, seed=self.seed, front=self.front)
