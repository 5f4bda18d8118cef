"""The default sampler, which puts the Bayesian cost model and its solver behind Optuna's interface.

The next plan is chosen in `dlasplit.strategy.proposer`.
"""

from collections.abc import Sequence

import numpy as np
from optuna import Study
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from dlasplit.goal import Goal
from dlasplit.results import Ending
from dlasplit.samplers.base import PlanSampler, Point
from dlasplit.selection.open_variants import open_variants
from dlasplit.strategy.proposer import Proposal, Proposer
from dlasplit.study.trials import TrialView
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.space.records import Params, SearchSpace


class GuidedSampler(PlanSampler):
    """Learns what each layer and transfer costs from the trials, and solves for the next plan."""

    def __init__(
        self,
        space: SearchSpace,
        goal: Goal,
        seed: int,
        *,
        front: bool = False,
        chip: str | None = None,
        earlier: Sequence[TrialView] = (),
    ) -> None:
        super().__init__(space, seed)
        self._goal = goal
        self._proposer = Proposer(space, goal, front=front, chip=chip, earlier=earlier)
        self._cached: tuple[object, Proposal] | None = None

    def reason_to_stop(self, study: Study) -> Ending | None:
        return super().reason_to_stop(study) or self._proposal(study).ending

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        if study.directions != [StudyDirection.MINIMIZE]:
            raise InputError(
                "The guided sampler needs a single objective with direction='minimize'."
            )

    def _propose(self, study: Study, trial: FrozenTrial) -> Params:
        proposal, store = self._proposal(study), self.store_of(study)
        if proposal.prediction:
            store.write_prediction(trial, proposal.prediction)
            return proposal.params
        tried = self._requested(study) | self._tried(store.trials())
        variants = open_variants(self._space, self._goal, store.trials())
        return self._untried_near(proposal.params, tried, trial.number, variants)

    def _proposal(self, study: Study) -> Proposal:
        """Return the proposal for the trials as they stand.

        It is cached, since the search first asks whether to stop and then asks for the plan.
        """
        trials, requested = self.store_of(study).trials(), self._requested(study)
        results = [
            (trial.number, bool(trial.record), trial.retimings, trial.under_load, trial.validation)
            for trial in trials
        ]
        key, cached = (study.study_name, requested, results), self._cached
        if not cached or cached[0] != key:
            rng = np.random.default_rng([self._seed, len(requested)])
            proposal = self._proposer.propose(
                trials, lambda params: self._point(params) in requested, rng
            )
            cached = self._cached = key, proposal
        return cached[1]

    def _requested(self, study: Study) -> set[Point]:
        """Return the plans that were asked for.

        A baseline is not among them, since asking for its choices outright can give another engine.
        """
        return set(map(self._point, self.store_of(study).requested_params()))
