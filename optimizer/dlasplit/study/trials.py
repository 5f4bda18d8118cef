"""Our typed view of an Optuna study. No other module knows the keys of its attributes."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import optuna
from optuna.trial import FrozenTrial, TrialState

from dlasplit.figures import Figures, figures_of
from dlasplit.results import Ending
from dlasplit.study.plausibility import LATENCY_MS, plausible, plausible_load
from dlasplit.study.serialization import FORMAT, check_format, dump, load
from dlasplit_spaces.graph.partition import dla_subgraphs
from dlasplit_spaces.plan import CHOICE_NAMED, Choice, Plan
from dlasplit_spaces.space.records import Params, SearchSpace
from dlasplit_workers.board import Failure, Measurement, Outcome, Row, Timing, UnderLoad
from dlasplit_workers.parsers.profile import is_usable, reattribute_dla_time

BASELINE = "dlasplit:baseline"
_RECORD = "dlasplit:record"
_PREDICTION = "dlasplit:prediction"
_STATE = "dlasplit:notes"


@dataclass(frozen=True, kw_only=True)
class BuildRecord:
    """What a board made of a trial's plan."""

    format: int = FORMAT
    outcome: Outcome
    board: str = ""
    seconds: float = 0
    engine_sha256: str | None = None
    drift: float | None = None
    first_batch_drift: float | None = None
    metric_drop: float | None = None

    build_timeout_s: float | None = None
    """The timeout that the build had. Older releases did not store it."""


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """What the sampler expected of a plan before it was built, with one standard deviation."""

    latency_ms: float
    doubt_ms: float


@dataclass(frozen=True, kw_only=True)
class StudyState:
    """What is learned after a trial has finished, when Optuna lets it change no more."""

    retimings: Mapping[int, tuple[float | None, ...]] = field(default_factory=dict)
    """Each finalist's further latencies, with `None` for a run that failed."""

    loads: Mapping[int, UnderLoad | None] = field(default_factory=dict)
    """How each fared under the user's load, with `None` for a run that failed."""

    losses: Mapping[str, int] = field(default_factory=dict)
    """How often a board was lost on each job that has no outcome yet."""

    is_beside_built: bool = False
    spent_s: float = 0
    ended: Ending | None = None


@dataclass(frozen=True, kw_only=True)
class TrialView:
    """A trial: what was asked and, once it has finished, what came of it."""

    number: int
    params: Params
    plan: Plan
    baseline: Choice | None = None
    prediction: Prediction | None = None
    record: BuildRecord | None = None
    figures: Figures | None = None
    """For an engine that was timed again, by the median of its timings."""

    retimings: tuple[float | None, ...] = ()
    broken_pins: tuple[str, ...] = ()
    was_loaded: bool = False
    under_load: UnderLoad | None = None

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
        first = self.measurement and self.measurement.timing.median_ms
        return [ms for ms in (first, *self.retimings) if ms]

    @property
    def steps(self) -> tuple[Row, ...]:
        """The profile, scaled to add up to the latency. Empty where it is of no use."""
        if not self.measurement or not self.figures:
            return ()
        rows = reattribute_dla_time(self.measurement.profile)
        if not is_usable(rows, has_dla=self.figures.dla_subgraphs > 0):
            return ()
        scale = self.figures.latency_ms / sum(row.ms for row in rows)
        return tuple(replace(row, ms=row.ms * scale) for row in rows)

    def retimed(self, retimings: tuple[float | None, ...]) -> "TrialView":
        if not retimings or not self.figures:
            return self
        again = replace(self, retimings=retimings)
        return replace(again, figures=self.figures.at_latency(statistics.median(again.timings_ms)))

    def with_state(self, notes: StudyState) -> "TrialView":
        timed = self.retimed(notes.retimings.get(self.number, ()))
        if self.number not in notes.loads:
            return timed
        return replace(timed, was_loaded=True, under_load=notes.loads[self.number])


class TrialReader:
    """Reads the trials of one study, and parses each finished one only once."""

    def __init__(self, space: SearchSpace) -> None:
        self._space = space
        self._finished: dict[tuple[int, object], TrialView] = {}

    def read(self, study: optuna.Study) -> list[TrialView]:
        """The trials that have a whole plan and are either recorded or still running."""
        notes = read_state(study)
        found = (self._attempt(trial) for trial in study.get_trials(deepcopy=False))
        return [one.with_state(notes) for one in found if one]

    def _attempt(self, trial: FrozenTrial) -> TrialView | None:
        key = trial.number, trial.datetime_start
        if key in self._finished:
            return self._finished[key]
        if not self._space.is_whole(trial.params):
            return None
        record = read_record(trial) or _implied_record(self._space, trial)
        if not record and trial.state != TrialState.RUNNING:
            return None
        attempt = view_of(self._space, trial, record)
        if record:
            self._finished[key] = attempt
        return attempt


def _implied_record(space: SearchSpace, trial: FrozenTrial) -> BuildRecord | None:
    """In a study of the user's own, a bare value is the latency of the plan as it was asked."""
    if trial.state != TrialState.COMPLETE or trial.values[0] not in LATENCY_MS:
        return None
    layers, graph = space.plan(trial.params).layers, space.variant(trial.params).graph
    on_dla = {name for name, choice in layers.items() if choice.device == "dla"}
    timing, subgraphs = Timing(median_ms=trial.values[0]), dla_subgraphs(graph, on_dla)
    return BuildRecord(outcome=Measurement(timing=timing, placement=layers, subgraphs=subgraphs))


def view_of(
    space: SearchSpace, trial: optuna.Trial | FrozenTrial, record: BuildRecord | None = None
) -> TrialView:
    chosen = trial.params
    variant = space.variant(chosen)
    params = {name: chosen[name] for name in variant.parameters}
    baseline = read_baseline(trial)
    plan = space.automatic_plan(baseline) if baseline else space.plan(params)
    attempt = TrialView(
        number=trial.number,
        params=params,
        plan=plan,
        baseline=baseline,
        prediction=_read_prediction(trial),
        record=record,
    )
    if not record or not (measurement := attempt.measurement):
        return attempt
    figures = figures_of(variant.graph, measurement)
    return replace(
        attempt,
        figures=replace(figures, drift=record.drift, metric_drop=record.metric_drop),
        broken_pins=tuple(variant.broken_pins(measurement.placement)),
    )


def _read_prediction(trial: optuna.Trial | FrozenTrial) -> Prediction | None:
    if not (plain := trial.user_attrs.get(_PREDICTION)):
        return None
    prediction = load(Prediction, plain)
    return prediction if math.isfinite(prediction.latency_ms + prediction.doubt_ms) else None


def read_baseline(trial: optuna.Trial | FrozenTrial) -> Choice | None:
    return CHOICE_NAMED.get(trial.user_attrs.get(BASELINE, ""))


def read_record(trial: optuna.Trial | FrozenTrial) -> BuildRecord | None:
    if plain := trial.user_attrs.get(_RECORD):
        check_format(plain["format"], f"Trial {trial.number}")
        record = load(BuildRecord, plain)
        if isinstance(record.outcome, Measurement):
            return replace(record, outcome=plausible(record.outcome, []))
        return record
    return None


def write_record(trial: optuna.Trial, record: BuildRecord) -> None:
    trial.set_user_attr(_RECORD, dump(record))


def write_prediction(study: optuna.Study, trial: FrozenTrial, prediction: Prediction) -> None:
    # A sampler is given only a frozen trial, so Optuna's own samplers write to the storage too.
    study._storage.set_trial_user_attr(trial._trial_id, _PREDICTION, dump(prediction))


def read_state(study: optuna.Study) -> StudyState:
    notes = load(StudyState, study.user_attrs.get(_STATE, {}))
    return replace(
        notes,
        retimings={
            number: tuple(ms if ms and ms in LATENCY_MS else None for ms in timings)
            for number, timings in notes.retimings.items()
        },
        loads={number: run and plausible_load(run, []) for number, run in notes.loads.items()},
    )


def write_state(study: optuna.Study, notes: StudyState) -> None:
    study.set_user_attr(_STATE, dump(notes))
