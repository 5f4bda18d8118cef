"""The sampler that learns what each layer and transfer costs, and solves for the best plan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from optuna import Study
from optuna.trial import FrozenTrial

from dlasplit.goal import Goal
from dlasplit.guide.aim import aim_of
from dlasplit.guide.best import Candidate, seek_best
from dlasplit.guide.front import seek_front
from dlasplit.guide.layout import Layout, Seating
from dlasplit.guide.outlook import Outlook
from dlasplit.guide.prior import Prior
from dlasplit.results import Ending
from dlasplit.samplers.base import PlanSampler
from dlasplit.study.history import Attempt, Prediction, write_prediction
from dlasplit.study.ranking import ranked
from dlasplit.study.reach import settled
from dlasplit_spaces.space.records import Params, SearchSpace


class _Advice(NamedTuple):
    params: Params
    prediction: Prediction | None
    ending: Ending | None
    """Set if the plan is not worth its build."""


class GuidedSampler(PlanSampler):
    def __init__(self, space: SearchSpace, goal: Goal, seed: int, *, front: bool = False) -> None:
        super().__init__(space, seed)
        self._goal, self._front = goal, front
        self._layout = Layout(space)
        self._prior = Prior(self._layout)
        self._last: tuple[object, _Advice] | None = None

    def reason_to_stop(self, study: Study) -> Ending | None:
        return super().reason_to_stop(study) or self._advice(study).ending

    def _propose(self, study: Study, trial: FrozenTrial) -> Params:
        advice = self._advice(study)
        if advice.prediction:
            write_prediction(study, trial, advice.prediction)
        return advice.params

    def _advice(self, study: Study) -> _Advice:
        """Asking whether to stop and asking for the plan take one calculation between them."""
        attempts = self._history.read(study)
        state = study.study_name, [(a.number, bool(a.record), a.retimings) for a in attempts]
        if not self._last or self._last[0] != state:
            self._last = state, self._advise(attempts)
        return self._last[1]

    def _advise(self, attempts: Sequence[Attempt]) -> _Advice:
        layout, tried = self._layout, self._tried(attempts)
        rng = np.random.default_rng([self._seed, len(attempts)])
        outlook = Outlook(layout, self._prior, attempts, rng)
        built = {
            a.number: outlook.hindsight(a) for a in attempts if a.figures and not a.broken_pins
        }
        building = [
            outlook.forecast(outlook.grants.expect(one.params))
            for one in attempts
            if not one.record and not (one.baseline and self._space.pins)
        ]
        known = [*built.values(), *building]
        seatings = {one.seating for one in known}

        def is_new(seating: Seating) -> bool:
            asked = self._point(outlook.grants.request(seating))
            return seating not in seatings and asked not in tried

        goal = settled(self._goal, self._space, attempts)
        aim = aim_of(goal, self._space, is_profiled=_is_profiled(attempts))
        best = next((built[one.number] for one in ranked(attempts, goal)), None)
        seekers = [lambda: seek_best(outlook, aim, building, best, is_new)]
        if self._front and known and _is_profiled(attempts):
            turn = len(attempts) % 2
            seekers.insert(turn, lambda: seek_front(outlook, aim.most_subgraphs, known, is_new))

        found: list[Candidate] = []
        for seek in seekers:
            if candidate := seek():
                found.append(candidate)
                if candidate.is_worth_a_build:
                    return _Advice(*_asking_for(candidate, outlook), None)
        ending = _ending(max((one.gain for one in found), default=0), outlook.noise, bool(best))
        if found:
            return _Advice(*_asking_for(found[0], outlook), ending)
        nearest = best.seating if best else tuple(some[0] for some in outlook.grants.options)
        near = self._untried_near(outlook.grants.request(nearest), tried, len(attempts))
        return _Advice(near, None, ending)


def _is_profiled(attempts: Sequence[Attempt]) -> bool:
    """Whether the board tells a split's GPU time, as is assumed until it has built one."""
    splits = [one.figures for one in attempts if one.figures and one.figures.dla_share]
    return not splits or any(figures.gpu_ms is not None for figures in splits)


def _asking_for(candidate: Candidate, outlook: Outlook) -> tuple[Params, Prediction]:
    low, middle, high = np.quantile(candidate.forecast.ms["latency"], [0.16, 0.5, 0.84]).tolist()
    prediction = Prediction(latency_ms=middle, doubt_ms=(high - low) / 2)
    return outlook.grants.request(candidate.forecast.seating), prediction


def _ending(gain: float, noise: float, has_best: bool) -> Ending:
    if not has_best:
        return Ending("converged", "No plan is likely to keep the limits.")
    return Ending(
        "converged",
        f"No plan is likely to beat the best by more than the noise of {noise:.1%}. "
        f"Another build would gain about {gain:.1%}.",
    )
