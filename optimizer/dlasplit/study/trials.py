"""The records that describe a study's trials. `StudyStore` reads and writes them.

The fields of `BuildRecord`, `Prediction` and `StudyState` are keys in the database, under their
names or their aliases.
"""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from dlasplit.figures import Figures
from dlasplit.results import Ending, Validation
from dlasplit.study.serialization import FORMAT
from dlasplit.study.settings import InitialTrial
from dlasplit_spaces.plan import CHOICE_NAMED, Choice, Plan
from dlasplit_spaces.space.records import Params
from dlasplit_workers.board import Failure, Measurement, Outcome, Row, UnderLoad
from dlasplit_workers.parsers.profile import is_usable, reattribute_dla_time

INTERVAL_SDS = 1.96
"""The half width of a prediction's 95% interval, in its standard deviations."""


@dataclass(frozen=True, kw_only=True)
class BuildRecord:
    """The outcome of building and timing a trial's plan, with the accuracy of its outputs."""

    format: int = FORMAT
    outcome: Outcome
    board: str = ""
    seconds: float = 0
    engine_sha256: str | None = None
    drift: float | None = None
    drift_part: str | None = None
    """The output, and the part of it, whose error the drift is."""

    first_batch_drift: float | None = None
    """The drift on the batch that a bundle holds, as the bundle's own check measures it."""

    metric_drop: float | None = None

    build_timeout_s: float | None = None
    """The timeout that the build had. Older releases did not store it."""


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The latency that the guided sampler predicted for a plan before it was built."""

    latency_ms: float
    stddev_ms: float = field(metadata={"alias": "doubt_ms"})
    """The standard deviation of one timing around it, which allows for the model's error too."""

    widening: float = 1
    """The factor by which the model's own uncertainty was widened, after earlier errors."""

    @property
    def half_width_ms(self) -> float:
        """Half of the interval in which a timing falls with a probability of 95%."""
        return INTERVAL_SDS * self.stddev_ms

    @property
    def interval_ms(self) -> tuple[float, float]:
        return max(self.latency_ms - self.half_width_ms, 0), self.latency_ms + self.half_width_ms


@dataclass(frozen=True, kw_only=True)
class StudyState:
    """What a study knows beside its trials.

    Optuna does not let a finished trial change, so its later measurements are kept here too.
    """

    retimings: Mapping[int, tuple[float | None, ...]] = field(default_factory=dict)
    """The further latencies of each finalist, by trial number. `None` is a run that failed."""

    loads: Mapping[int, UnderLoad | None] = field(default_factory=dict)
    """Each finalist's run under the user's load, by trial number. `None` is a run that failed."""

    validations: Mapping[int, Validation] = field(default_factory=dict)
    """The results in the goal's metric on the study's validation set, by trial number.

    Their drops overrule those on the calibration's samples.
    """

    losses: Mapping[str, int] = field(default_factory=dict)
    """How often a board was lost on each job that has no outcome yet."""

    is_beside_built: bool = False
    spent_s: float = 0
    ended: Ending | None = None


@dataclass(frozen=True, kw_only=True)
class TrialView:
    """A read-only view of a trial: its plan and, once it has finished, all that was measured."""

    number: int
    params: Params
    plan: Plan

    baseline: Choice | None = None
    """For a baseline, the default device and precision that TensorRT was given."""

    prediction: Prediction | None = None

    record: BuildRecord | None = None
    """This is `None` until the trial has finished."""

    figures: Figures | None = None
    """This is `None` unless the build succeeded. The latency is the median of all timings."""

    retimings: tuple[float | None, ...] = ()
    broken_pins: tuple[str, ...] = ()

    was_loaded: bool = False
    """Whether a run under the user's load was tried. If it failed, `under_load` is `None`."""

    under_load: UnderLoad | None = None
    validation: Validation | None = None

    @property
    def measurement(self) -> Measurement | None:
        outcome = self.record and self.record.outcome
        return outcome if isinstance(outcome, Measurement) else None

    @property
    def failure(self) -> Failure | None:
        outcome = self.record and self.record.outcome
        return outcome if isinstance(outcome, Failure) else None

    @property
    def timings_ms(self) -> list[float]:
        """The latency of each successful timing, starting with the one after the build."""
        first = self.measurement and self.measurement.timing.median_ms
        return [ms for ms in (first, *self.retimings) if ms]

    @property
    def steps(self) -> tuple[Row, ...]:
        """The profile's rows, scaled to add up to the latency. An unusable profile gives none."""
        if not self.measurement or not self.figures:
            return ()
        rows = reattribute_dla_time(self.measurement.profile)
        if not is_usable(rows, has_dla=self.figures.dla_subgraphs > 0):
            return ()
        scale = self.figures.latency_ms / sum(row.ms for row in rows)
        return tuple(replace(row, ms=row.ms * scale) for row in rows)

    def is_of(self, initial: InitialTrial) -> bool:
        """Tell whether this trial has the plan that `initial` asks for."""
        is_same_kind = self.baseline == CHOICE_NAMED.get(initial.baseline or "")
        return is_same_kind and self.params == initial.params

    def retimed(self, retimings: tuple[float | None, ...]) -> "TrialView":
        """Return the trial with these further timings, and with figures that reflect them."""
        if not retimings or not self.figures:
            return self
        again = replace(self, retimings=retimings)
        return replace(again, figures=self.figures.at_latency(statistics.median(again.timings_ms)))

    def with_state(self, state: StudyState, batch: int = 1) -> "TrialView":
        """Return the trial with what was measured after it had finished.

        A board counts inferences, and a throughput is in images, of which each has `batch`.
        """
        view = self.retimed(state.retimings.get(self.number, ()))
        if view.figures and (found := state.validations.get(self.number)):
            figures = replace(view.figures, metric_drop=found.drop)
            view = replace(view, validation=found, figures=figures)
        if self.number not in state.loads:
            return view
        load = state.loads[self.number]
        if load and load.both_cores_fps:
            load = replace(load, both_cores_fps=batch * load.both_cores_fps)
        return replace(view, was_loaded=True, under_load=load)
