"""The sampler that learns what each layer and transfer costs, and solves for the best plan."""

import numpy as np
from optuna import Study
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from dlasplit.goal import Goal
from dlasplit.results import Ending
from dlasplit.samplers.base import PlanSampler, Point
from dlasplit.strategy.proposer import Proposal, Proposer
from dlasplit.study.trials import read_baseline, write_prediction
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.space.records import Params, SearchSpace


class GuidedSampler(PlanSampler):
    def __init__(self, space: SearchSpace, goal: Goal, seed: int, *, front: bool = False) -> None:
        super().__init__(space, seed)
        self._proposer = Proposer(space, goal, front=front)
        self._last: tuple[object, Proposal] | None = None

    def reason_to_stop(self, study: Study) -> Ending | None:
        return super().reason_to_stop(study) or self._advice(study).ending

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        if study.directions != [StudyDirection.MINIMIZE]:
            raise InputError("The guided sampler minimizes one time. Create the study to do so.")

    def _propose(self, study: Study, trial: FrozenTrial) -> Params:
        advice = self._advice(study)
        if advice.prediction:
            write_prediction(study, trial, advice.prediction)
            return advice.params
        tried = self._spent(study) | self._tried(self._reader.read(study))
        return self._untried_near(advice.params, tried, trial.number)

    def _advice(self, study: Study) -> Proposal:
        """Asking whether to stop and asking for the plan take one calculation between them."""
        trials, spent = self._reader.read(study), self._spent(study)
        known = [(a.number, bool(a.record), a.retimings, a.under_load) for a in trials]
        state = study.study_name, spent, known
        last = self._last
        if not last or last[0] != state:
            rng = np.random.default_rng([self._seed, len(spent)])
            advice = self._proposer.propose(trials, lambda one: self._point(one) in spent, rng)
            last = self._last = state, advice
        return last[1]

    def _spent(self, study: Study) -> set[Point]:
        """The plans that were asked for, though in a user's own study some may have been pruned.

        A baseline is not among them: asking for its choices outright can give another engine.
        """
        return {
            self._point(trial.params)
            for trial in study.get_trials(deepcopy=False)
            if self._space.is_whole(trial.params) and not read_baseline(trial)
        }
