"""Reading and writing an Optuna study. No other module touches its storage or knows its keys.

The writes are ordered so that the power may fail between any two of them.
"""

import math
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import optuna
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import event

from dlasplit.figures import figures_of
from dlasplit.goal import Goal, constraint_violations, objective_ms
from dlasplit.study.database import Database, postgres_database, sqlite_database
from dlasplit.study.folder import StudyFolder
from dlasplit.study.plausibility import LATENCY_MS, plausible, plausible_load
from dlasplit.study.serialization import check_format, damaged, dump, load
from dlasplit.study.server import DatabaseServer
from dlasplit.study.settings import InitialTrial
from dlasplit.study.trials import BuildRecord, Prediction, StudyState, TrialView
from dlasplit_spaces.graph.partition import dla_subgraphs
from dlasplit_spaces.plan import CHOICE_NAMED, Choice
from dlasplit_spaces.space.records import Params, SearchSpace
from dlasplit_workers.board import Measurement, Timing

_BASELINE = "dlasplit:baseline"
_RECORD = "dlasplit:record"
_PREDICTION = "dlasplit:prediction"
_STATE = "dlasplit:notes"

# These are only written, for those who open the study in optuna-dashboard.
_GOAL = "dlasplit:goal"
_BEST_TRIAL = "dlasplit:best_trial"
_WITHIN_LIMITS = "dlasplit:trials_within_limits"
_DASHBOARD_CONSTRAINTS = "constraints"


class StudyStore:
    """A typed view of an Optuna study whose parameters are the points of `space`."""

    def __init__(self, study: optuna.Study, space: SearchSpace) -> None:
        self.study = study
        self._space = space
        self._finished: dict[tuple[int, object], TrialView] = {}
        self._running: dict[int, optuna.Trial] = {}
        self._published: dict[str, object] = {}

    def trials(self) -> list[TrialView]:
        """Return the trials that have a whole plan, and either have a result or are running."""
        state = self.read_state()
        views = map(self._cached_view, self.study.get_trials(deepcopy=False))
        return [view.with_state(state, self._space.graph.batch) for view in views if view]

    def count_trials(self) -> int:
        """Count all of the study's trials, whatever their state."""
        return len(self.study.get_trials(deepcopy=False))

    def requested_params(self) -> list[Params]:
        """Return the parameters of every trial but the baselines, even of one that was pruned."""
        return [
            trial.params
            for trial in self.study.get_trials(deepcopy=False)
            if self._space.is_whole(trial.params) and not _baseline_of(trial)
        ]

    def queued_baselines(self) -> list[Choice | None]:
        """Return the baseline of each trial in Optuna's queue, or `None` for any other trial."""
        queued = self.study.get_trials(deepcopy=False, states=[TrialState.WAITING])
        return [_baseline_of(trial) for trial in queued]

    def enqueue(self, initial: InitialTrial) -> None:
        """Put a trial in Optuna's queue, which comes before the sampler."""
        attributes = {_BASELINE: initial.baseline} if initial.baseline else None
        self.study.enqueue_trial(dict(initial.params), user_attrs=attributes)

    def ask(self, initial: InitialTrial | None = None) -> TrialView:
        """Start a trial, with the plan of `initial` or else with the one that the sampler picks."""
        if initial:
            self.enqueue(initial)
        return self._start(self.study.ask())

    def unfinished(self) -> Iterator[TrialView]:
        """Take over the trials that an earlier run left. Some may already have their record."""
        for frozen in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            yield self._start(optuna.Trial(self.study, frozen._trial_id))
        for _ in self.queued_baselines():
            yield self.ask()

    def tell(self, number: int, goal: Goal, record: BuildRecord) -> None:
        """Finish a trial that came from `ask` or `unfinished`."""
        trial = self._running.pop(number)
        value = self.write_record(trial, goal, record)
        if value is None:
            self.study.tell(trial, state=TrialState.FAIL)
            return
        if violations := self._violations(self._view(self._frozen(trial), record), goal).values():
            # optuna-dashboard does not read named constraints, only this older list of them.
            # Optuna reads both, which doubles every trial's violation and so keeps their order.
            total = sum(violation for violation in violations if violation > 0)
            trial.storage.set_trial_system_attr(trial._trial_id, _DASHBOARD_CONSTRAINTS, [total])
        self.study.tell(trial, value)

    def suggest(self, trial: optuna.Trial) -> TrialView:
        """Have Optuna suggest the engine parameters, and then a choice for each group."""
        settings = {
            name: trial.suggest_categorical(name, choices)
            for name, choices in self._space.engine_parameters.items()
        }
        for name, choices in self._space.variant(settings).parameters.items():
            trial.suggest_categorical(name, choices)
        frozen = self._frozen(trial)
        return self._view(frozen, _record_of(frozen))

    def write_record(self, trial: optuna.Trial, goal: Goal, record: BuildRecord) -> float | None:
        """Store a trial's record and constraints. Return its objective, or `None` if it failed.

        The record is written first, since everything else can be worked out from it again.
        """
        trial.set_user_attr(_RECORD, dump(record))
        view = self._view(self._frozen(trial), record)
        if not view.figures:
            return None
        violations = self._violations(view, goal)
        for name in violations.keys() - trial.constraints.keys():
            trial.set_constraint(name, violations[name])
        return objective_ms(goal, view.figures)

    def write_prediction(self, trial: FrozenTrial, prediction: Prediction) -> None:
        # A sampler is given only a frozen trial, so Optuna's own samplers write to the storage too.
        self.study._storage.set_trial_user_attr(trial._trial_id, _PREDICTION, dump(prediction))

    def read_state(self) -> StudyState:
        """Return the study's state, without any figures that cannot be true."""
        state = load(StudyState, self.study.user_attrs.get(_STATE, {}))
        return replace(
            state,
            retimings={
                number: tuple(ms if ms and ms in LATENCY_MS else None for ms in timings)
                for number, timings in state.retimings.items()
            },
            loads={number: run and plausible_load(run, []) for number, run in state.loads.items()},
        )

    def write_state(self, state: StudyState) -> None:
        self.study.set_user_attr(_STATE, dump(state))

    def publish_ranking(self, goal: Goal, ranking: Sequence[TrialView]) -> None:
        """Show in the study's user attributes which trials keep the limits, best first.

        Optuna's own best trial can differ, since it knows only each engine's first timing.
        """
        numbers = [trial.number for trial in ranking]
        best = numbers[0] if numbers else None
        for key, value in {_GOAL: str(goal), _BEST_TRIAL: best, _WITHIN_LIMITS: numbers}.items():
            if key not in self._published or self._published[key] != value:
                self.study.set_user_attr(key, value)
                self._published[key] = value

    def _start(self, trial: optuna.Trial) -> TrialView:
        self._running[trial.number] = trial
        return self.suggest(trial)

    def _frozen(self, trial: optuna.Trial) -> FrozenTrial:
        """Return a running trial as stored. Its own `user_attrs` copies them all at each use."""
        return trial.storage.get_trial(trial._trial_id)

    def _violations(self, view: TrialView, goal: Goal) -> dict[str, float]:
        """Return the goal's constraints, with one more for the rules of the space file."""
        assert view.figures
        violations = constraint_violations(goal, view.figures)
        if self._space.pins:
            pins = self._space.variant_of(view.plan).pins
            violations["pins"] = len(view.broken_pins) / (len(pins) or 1)
        return violations

    def _cached_view(self, trial: FrozenTrial) -> TrialView | None:
        key = trial.number, trial.datetime_start
        if key in self._finished:
            return self._finished[key]
        if not self._space.is_whole(trial.params):
            return None
        if record := _record_of(trial) or self._implied_record(trial):
            self._finished[key] = self._view(trial, record)
            return self._finished[key]
        return self._view(trial, None) if trial.state == TrialState.RUNNING else None

    def _view(self, trial: FrozenTrial, record: BuildRecord | None) -> TrialView:
        suggested = trial.params
        variant = self._space.variant(suggested)
        params = {name: suggested[name] for name in variant.parameters}
        baseline = _baseline_of(trial)
        view = TrialView(
            number=trial.number,
            params=params,
            plan=self._space.automatic_plan(baseline) if baseline else self._space.plan(params),
            baseline=baseline,
            prediction=_prediction_of(trial),
            record=record,
        )
        if not record or not (measurement := view.measurement):
            return view
        figures = figures_of(variant.graph, view.plan, measurement)
        return replace(
            view,
            figures=replace(figures, drift=record.drift, metric_drop=record.metric_drop),
            broken_pins=tuple(variant.broken_pins(measurement.placement)),
        )

    def _implied_record(self, trial: FrozenTrial) -> BuildRecord | None:
        """Take a bare value, in a study of the user's own, as the latency of the plan as asked."""
        if trial.state != TrialState.COMPLETE or trial.values[0] not in LATENCY_MS:
            return None
        layers = self._space.plan(trial.params).layers
        on_dla = {name for name, choice in layers.items() if choice.device == "dla"}
        subgraphs = dla_subgraphs(self._space.variant(trial.params).graph, on_dla)
        timing = Timing(median_ms=trial.values[0])
        measurement = Measurement(timing=timing, placement=layers, subgraphs=subgraphs)
        return BuildRecord(outcome=measurement)


def _baseline_of(trial: FrozenTrial) -> Choice | None:
    return CHOICE_NAMED.get(trial.user_attrs.get(_BASELINE, ""))


def _prediction_of(trial: FrozenTrial) -> Prediction | None:
    if not (plain := trial.user_attrs.get(_PREDICTION)):
        return None
    prediction = load(Prediction, plain)
    return prediction if math.isfinite(prediction.latency_ms + prediction.stddev_ms) else None


def _record_of(trial: FrozenTrial) -> BuildRecord | None:
    if not (plain := trial.user_attrs.get(_RECORD)):
        return None
    check_format(plain["format"], f"Trial {trial.number}")
    record = load(BuildRecord, plain)
    if isinstance(record.outcome, Measurement):
        return replace(record, outcome=plausible(record.outcome, []))
    return record


@contextmanager
def open_store(
    folder: StudyFolder, space: SearchSpace, *, create: bool = False
) -> Iterator[StudyStore]:
    """Open the store of a folder's study for the length of a block."""
    with open_study(folder, create=create) as study:
        yield StudyStore(study, space)


@contextmanager
def open_study(folder: StudyFolder, *, create: bool = False) -> Iterator[optuna.Study]:
    """Open the Optuna study of a folder for the length of a block, in SQLite or on its server."""
    server = folder.read_storage()
    with (
        postgres_database(server)
        if server
        else sqlite_database(folder.database, create=create) as database,
        _connected(database, create=create) as storage,
    ):
        if create:
            optuna.create_study(storage=storage, study_name=database.study_name)
        try:
            study = _SingleWriterStudy(database.study_name, storage)
        except KeyError:
            raise damaged(f"The study {database.study_name} in {database.label}") from None
        yield study


def check_server(server: DatabaseServer) -> None:
    """Connect to a PostgreSQL server, and create Optuna's tables if they are not there."""
    with postgres_database(server) as database, _connected(database, create=True):
        pass


@contextmanager
def _connected(database: Database, *, create: bool) -> Iterator[RDBStorage]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        storage = RDBStorage(database.url, dict(database.options), skip_table_creation=not create)
        try:
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()
    finally:
        optuna.logging.set_verbosity(verbosity)


class _SingleWriterStudy(optuna.Study):
    """A study that reads its trials again only after it has written, since no one else writes.

    Optuna would fetch every running trial each time, which is half of a cluster driver's work.
    """

    def __init__(self, name: str, storage: RDBStorage) -> None:
        super().__init__(name, storage)
        self._cached: list[FrozenTrial] | None = None
        event.listen(storage.engine, "before_cursor_execute", self._forget_on_write)

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        if deepcopy or states is not None:
            return super().get_trials(deepcopy, states)
        if self._cached is None:
            self._cached = super().get_trials(deepcopy=False)
        return list(self._cached)

    def _forget_on_write(self, _connection: object, _cursor: object, sql: str, *_: object) -> None:
        if not sql.startswith("SELECT"):
            self._cached = None
