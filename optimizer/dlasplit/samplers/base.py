"""What the search asks of a sampler beyond Optuna's interface."""

import abc
import random
from collections.abc import Sequence
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial

from dlasplit.results import Ending
from dlasplit.study.trials import TrialReader, TrialView
from dlasplit_spaces.space.records import Params, SearchSpace

Point = tuple[str, ...]
"""A plan's parameters, in the order of its form's."""


class PlanSampler(BaseSampler):
    """Proposes whole plans. It keeps no state but the study's trials, so a resume needs none."""

    def __init__(self, space: SearchSpace, seed: int) -> None:
        self._space = space
        self._seed = seed
        self._reader = TrialReader(space)

    @abc.abstractmethod
    def _propose(self, study: Study, trial: FrozenTrial) -> Params:
        """The next plan: one that the study has not tried, as long as there is any."""

    def reason_to_stop(self, study: Study) -> Ending | None:
        """Why no further plan is worth its build, given the trials that have finished."""
        if len(self._tried(self._reader.read(study))) >= self._space.size:
            return Ending("exhausted", "Every plan of the space has been tried.")
        return None

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {
            name: CategoricalDistribution(choices)
            for variant in self._space.variants
            for name, choices in variant.parameters.items()
        }

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return dict(self._propose(study, trial)) if search_space else {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """A parameter that is no group's choice is drawn at random."""
        sampler = RandomSampler(self._random(trial.number, param_name).getrandbits(32))
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def _random(self, *key: object) -> random.Random:
        return random.Random(repr((self._seed, *key)))

    def _point(self, params: Params) -> Point:
        return tuple(params[name] for name in self._space.variant(params).parameters)

    def _tried(self, trials: Sequence[TrialView]) -> set[Point]:
        """A baseline stands for the plan nearest to it, unless there are pins, which it ignores."""
        return {
            self._point(trial.params) for trial in trials if not (trial.baseline and self._space.pins)
        }

    def _untried_near(self, params: Params, tried: set[Point], number: int) -> Params:
        """Change one parameter after another at random, until the plan is new."""
        rng, params = self._random(number), dict(params)
        while self._point(params) in tried and len(tried) < self._space.size:
            name, choices = rng.choice(list(self._space.variant(params).parameters.items()))
            params[name] = rng.choice(choices)
            for name, choices in self._space.variant(params).parameters.items():
                params.setdefault(name, choices[0])
        return params
