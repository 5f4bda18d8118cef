"""The sampler that learns what each layer and transfer costs, and solves for the best plan."""

import numpy as np
from optuna import Study
from optuna.trial import FrozenTrial

from dlasplit.goal import Goal
from dlasplit.guide.advice import Advice, Adviser
from dlasplit.results import Ending
from dlasplit.samplers.base import PlanSampler
from dlasplit.study.history import write_prediction
from dlasplit_spaces.space.records import Params, SearchSpace


class GuidedSampler(PlanSampler):
    def __init__(self, space: SearchSpace, goal: Goal, seed: int, *, front: bool = False) -> None:
        super().__init__(space, seed)
        self._adviser = Adviser(space, goal, front=front)
        self._last: tuple[object, Advice] | None = None

    def reason_to_stop(self, study: Study) -> Ending | None:
        return super().reason_to_stop(study) or self._advice(study).ending

    def _propose(self, study: Study, trial: FrozenTrial) -> Params:
        advice = self._advice(study)
        if advice.prediction:
            write_prediction(study, trial, advice.prediction)
        tried = self._tried(self._history.read(study))
        return self._untried_near(advice.params, tried, trial.number)

    def _advice(self, study: Study) -> Advice:
        """Asking whether to stop and asking for the plan take one calculation between them."""
        attempts = self._history.read(study)
        state = study.study_name, [(a.number, bool(a.record), a.retimings) for a in attempts]
        last = self._last
        if not last or last[0] != state:
            tried, rng = self._tried(attempts), np.random.default_rng([self._seed, len(attempts)])
            advice = self._adviser.advise(attempts, lambda one: self._point(one) in tried, rng)
            last = self._last = state, advice
        return last[1]
