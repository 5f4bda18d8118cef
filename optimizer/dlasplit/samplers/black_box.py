"""Optuna's general samplers, made to survive a resume and never to repeat a plan."""

from collections.abc import Callable, Mapping
from functools import partial

from optuna import Study
from optuna.samplers import BaseGASampler, BaseSampler, NSGAIISampler, RandomSampler, TPESampler
from optuna.trial import FrozenTrial

from dlasplit.goal import Goal
from dlasplit.samplers.base import PlanSampler
from dlasplit.selection.open_variants import open_variants
from dlasplit_spaces.space.records import Params, SearchSpace

_SAMPLERS: Mapping[str, Callable[..., BaseSampler]] = {
    "tpe": TPESampler,
    # Optuna's generation of 50 would outlast most searches.
    "nsga2": partial(NSGAIISampler, population_size=10),
    "random": RandomSampler,
}


class BlackBoxSampler(PlanSampler):
    """Wraps TPE, NSGA-II or random search, which see only a trial's objective and constraints."""

    def __init__(self, name: str, space: SearchSpace, goal: Goal, seed: int) -> None:
        super().__init__(space, seed)
        self._make, self._goal = _SAMPLERS[name], goal

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        # The baselines are never sampled, and would otherwise belong to no generation.
        if isinstance(sampler := self._sampler_for(trial), BaseGASampler):
            sampler.get_trial_generation(study, trial)

    def _propose(self, study: Study, trial: FrozenTrial) -> Params:
        trials = self.store_of(study).trials()
        tried = self._tried(trials)
        for earlier in trials:
            # Chance would not find the plan that equals a baseline except for the user's pins.
            is_new = self._point(earlier.params) not in tried
            if earlier.baseline and earlier.broken_pins and is_new:
                return earlier.params
        sampler = self._sampler_for(trial)
        params = sampler.sample_relative(
            study, trial, sampler.infer_relative_search_space(study, trial)
        )
        for name, distribution in self.infer_relative_search_space(study, trial).items():
            if name not in params and name in self._space.variant(params).parameters:
                params[name] = sampler.sample_independent(study, trial, name, distribution)
        variants = open_variants(self._space, self._goal, trials)
        return self._untried_near(params, tried, trial.number, variants)

    def _sampler_for(self, trial: FrozenTrial) -> BaseSampler:
        """Seed a sampler for one trial, so that a resumed search repeats no earlier draws."""
        return self._make(seed=self._random(trial.number, "sampler").getrandbits(32))
