"""The base class of the samplers, with what a search needs beyond Optuna's interface."""

import abc
import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial

from dlasplit.results import Ending
from dlasplit.study.store import StudyStore
from dlasplit.study.trials import TrialView
from dlasplit_spaces.space.engine_parameters import REWRITES
from dlasplit_spaces.space.records import Params, SearchSpace

Point = tuple[str, ...]
"""A plan's parameters, in its variant's order. With several variants, the first names one."""


class PlanSampler(BaseSampler):
    """An Optuna sampler that proposes whole plans.

    It has no state but the study's trials, so a resumed search goes on as if it had not stopped.
    """

    def __init__(self, space: SearchSpace, seed: int) -> None:
        self._space = space
        self._seed = seed
        self._store: StudyStore | None = None

    @abc.abstractmethod
    def _propose(self, study: Study, trial: FrozenTrial) -> Params:
        """Return the next plan: one that the study has not tried, as long as there is any."""

    def reason_to_stop(self, study: Study) -> Ending | None:
        """Return the reason why no further plan is worth a build, or `None` to go on."""
        if len(self._tried(self.store_of(study).trials())) >= self._space.size:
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
        """Draw at random a parameter that is no part of the plan, such as the user's own."""
        sampler = RandomSampler(self._random(trial.number, param_name).getrandbits(32))
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def store_of(self, study: Study) -> StudyStore:
        """Return a store for the study. It is kept, so that each finished trial is parsed once."""
        if not self._store or self._store.study is not study:
            self._store = StudyStore(study, self._space)
        return self._store

    def _random(self, *key: object) -> random.Random:
        return random.Random(repr((self._seed, *key)))

    def _point(self, params: Params) -> Point:
        return tuple(params[name] for name in self._space.variant(params).parameters)

    def _tried(self, trials: Sequence[TrialView]) -> set[Point]:
        """Return the plans that were tried.

        A baseline counts as the plan nearest to it, unless there are pins, which it ignores.
        """
        return {
            self._point(trial.params)
            for trial in trials
            if not (trial.baseline and self._space.pins)
        }

    def _untried_near(
        self, params: Params, tried: set[Point], number: int, variants: Sequence[SearchSpace]
    ) -> Params:
        """Change one parameter after another at random, until the plan is new and of `variants`.

        Once those have no new plan, any variant will do.
        """
        rng, params = self._random(number), dict(params)
        names = self._unfinished(variants, tried) or self._unfinished(self._space.variants, tried)
        while names and (
            self._point(params) in tried or self._space.variant(params).name not in names
        ):
            name, choices = rng.choice(list(self._space.variant(params).parameters.items()))
            params[name] = rng.choice(choices)
            if self._space.variant(params).name not in names:
                params[REWRITES] = rng.choice(names)
            for name, choices in self._space.variant(params).parameters.items():
                params.setdefault(name, choices[0])
        return params

    def _unfinished(self, variants: Sequence[SearchSpace], tried: set[Point]) -> list[str]:
        """Return the names of those variants that have a plan which was not tried."""
        counts = Counter(point[0] if self._space.rewritten else self._space.name for point in tried)
        return [variant.name for variant in variants if counts[variant.name] < variant.own_size]
