"""One search of one board, in memory, and what it would have picked after each number of builds."""

import zlib

import optuna

from dlasplit.figures import figures_of
from dlasplit.goal import Goal
from dlasplit.samplers.base import PlanSampler
from dlasplit.selection.baselines import baselines
from dlasplit.selection.ranking import due_for_retiming, ranked
from dlasplit.setup.initial_trials import baseline_trial
from dlasplit.study import store
from dlasplit.study.trials import BuildRecord, StudyState, TrialView, write_state
from dlasplit_spaces.plan import Choice, Plan
from dlasplit_spaces.space.records import Params
from tests.support.search.boards import Plain


class Lab:
    """It begins with the baselines. Under one seed, all searches get the same timings of them."""

    def __init__(self, board: Plain, goal: Goal, seed: int, builds: int) -> None:
        self.board, self.space, self.goal, self.seed = board, board.space, goal, seed
        self.trials: list[TrialView] = []
        self._builds = builds
        for choice in baselines(self.space, board.probe):
            self.build(self.space.params(self.space.automatic_plan(choice).layers), choice)

    @property
    def is_spent(self) -> bool:
        return len(self.trials) >= self._builds

    def build(self, params: Params, baseline: Choice | None = None) -> TrialView:
        plan = self.space.automatic_plan(baseline) if baseline else self.space.plan(params)
        number = len(self.trials)
        measurement = self.board.measure(plan, self._seed(number, 0))
        self.trials.append(
            TrialView(
                number=number,
                params=params,
                plan=plan,
                baseline=baseline,
                record=BuildRecord(outcome=measurement),
                figures=figures_of(self.space.variant_of(plan).graph, measurement),
            )
        )
        return self.trials[-1]

    def study(self, sampler: PlanSampler) -> optuna.Study:
        """An Optuna study that holds the baselines."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=sampler)
        for one in self.trials:
            assert one.record
            initial_trial = one.baseline and baseline_trial(self.space, one.baseline)
            store.tell(
                store.ask(study, self.space, initial_trial), self.space, self.goal, one.record
            )
        return study

    def drive(self, sampler: PlanSampler) -> None:
        """Build what the sampler proposes, until it stops or the builds are spent."""
        study = self.study(sampler)
        while not self.is_spent and not sampler.reason_to_stop(study):
            while not self.is_spent and not sampler.reason_to_stop(study):
                self.finish(store.ask(study, self.space))
            retimed = self._with_finalists_timed(self.trials)
            write_state(study, StudyState(retimings={one.number: one.retimings for one in retimed}))

    def finish(self, trial: optuna.Trial) -> None:
        record = self.build(trial.params).record
        assert record
        store.tell(trial, self.space, self.goal, record)

    def pick(self, builds: int) -> Plan | None:
        """The best of the first builds as a real search finds it: by timing the finalists again."""
        order = ranked(self._with_finalists_timed(self.trials[:builds]), self.goal)
        return order[0].plan if order else None

    def _with_finalists_timed(self, trials: list[TrialView]) -> list[TrialView]:
        trials = list(trials)
        while due := due_for_retiming(trials, self.goal):
            for one in due:
                seed = self._seed(one.number, len(one.retimings) + 1)
                ms = self.board.measure(one.plan, seed).timing.median_ms
                trials[one.number] = one.retimed((*one.retimings, ms))
        return trials

    def _seed(self, number: int, timing: int) -> int:
        graph = self.space.graph
        return zlib.crc32(repr((graph.macs, str(self.goal), self.seed, number, timing)).encode())
