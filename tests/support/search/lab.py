"""One search of one board, in memory, and what it would have picked after each number of builds."""

import math
import random
import zlib
from dataclasses import replace

import optuna

from dlasplit.figures import figures_of
from dlasplit.goal import Goal
from dlasplit.results import Ending
from dlasplit.samplers.base import PlanSampler
from dlasplit.selection.baselines import baselines
from dlasplit.selection.ranking import ranked
from dlasplit.selection.retiming import due_for_retiming
from dlasplit.study.settings import InitialTrial
from dlasplit.study.store import StudyStore
from dlasplit.study.trials import BuildRecord, StudyState, TrialView
from dlasplit_spaces.plan import Choice, Plan
from dlasplit_spaces.space.records import Params, SearchSpace
from dlasplit_workers.board import Measurement
from tests.support.search.boards import Plain


class Lab:
    """A search in memory with a budget of builds, which begins with the baselines.

    Under one seed, all searches get the same timings of the baselines.
    """

    def __init__(self, board: Plain, goal: Goal, seed: int, builds: int) -> None:
        self.board, self.space, self.goal, self.seed = board, board.space, goal, seed
        self.trials: list[TrialView] = []
        self.ending: Ending | None = None
        """Why the sampler stopped, if it did before the builds were spent."""

        self._builds = builds
        for choice in baselines(self.space, board.probe):
            self.build(self.space.params(self.space.automatic_plan(choice).layers), choice)

    @property
    def is_spent(self) -> bool:
        return len(self.trials) >= self._builds

    def build(self, params: Params, baseline: Choice | None = None) -> TrialView:
        """Measure a plan, and add it to the trials."""
        plan = self.space.automatic_plan(baseline) if baseline else self.space.plan(params)
        number = len(self.trials)
        measurement = self.board.measure(plan, self._seed(number, 0))
        variant = self.space.variant_of(plan)
        drift = _drift(variant, measurement, self._seed(number, -1))
        self.trials.append(
            TrialView(
                number=number,
                params=params,
                plan=plan,
                baseline=baseline,
                record=BuildRecord(outcome=measurement, drift=drift),
                figures=replace(figures_of(variant.graph, plan, measurement), drift=drift),
            )
        )
        return self.trials[-1]

    def store(self, sampler: PlanSampler) -> StudyStore:
        """Return the store of a new Optuna study that holds the trials so far."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        store = StudyStore(optuna.create_study(sampler=sampler), self.space)
        for view in self.trials:
            assert view.record
            initial_trial = InitialTrial(view.params, view.baseline and str(view.baseline))
            store.tell(store.ask(initial_trial).number, self.goal, view.record)
        return store

    def drive(self, sampler: PlanSampler) -> None:
        """Build what the sampler proposes, until it stops or the builds are spent."""
        store = self.store(sampler)
        while not self.is_spent and not self.ending:
            while not self.is_spent and not sampler.reason_to_stop(store.study):
                self.finish(store, store.ask())
            retimed = self._with_finalists_timed(self.trials)
            retimings = {view.number: view.retimings for view in retimed}
            store.write_state(StudyState(retimings=retimings))
            self.ending = sampler.reason_to_stop(store.study)

    def finish(self, store: StudyStore, trial: TrialView) -> None:
        """Build a trial's plan, and tell the study its outcome."""
        record = self.build(trial.params).record
        assert record
        store.tell(trial.number, self.goal, record)
        self.trials[-1] = replace(self.trials[-1], prediction=trial.prediction)

    def pick(self, builds: int) -> Plan | None:
        """Return the best of the first builds, with the finalists timed again as in a search."""
        order = ranked(self._with_finalists_timed(self.trials[:builds]), self.goal)
        return order[0].plan if order else None

    def _with_finalists_timed(self, trials: list[TrialView]) -> list[TrialView]:
        trials = list(trials)
        while due := due_for_retiming(trials, self.goal):
            for view in due:
                seed = self._seed(view.number, len(view.retimings) + 1)
                ms = self.board.measure(view.plan, seed).timing.median_ms
                trials[view.number] = view.retimed((*view.retimings, ms))
        return trials

    def _seed(self, number: int, timing: int) -> int:
        graph = self.space.graph
        return zlib.crc32(repr((graph.macs, str(self.goal), self.seed, number, timing)).encode())


def _drift(space: SearchSpace, measurement: Measurement, seed: int) -> float | None:
    """Return a drift near to what the groups' sensitivities add up to, if the space has any."""
    drifts = [
        getattr(sensitivity, measurement.placement[name].precision, 0)
        for name, sensitivity in space.sensitivities.items()
    ]
    return math.hypot(*drifts) * random.Random(seed).lognormvariate(0, 0.03) if drifts else None
