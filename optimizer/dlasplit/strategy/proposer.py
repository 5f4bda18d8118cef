"""From a study's trials to the next plan, or to the reason that none is worth a build."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.prior import Prior
from dlasplit.cost_model.shared_index import Atlas
from dlasplit.cost_model.surrogate import Beliefs
from dlasplit.goal import Goal, excesses
from dlasplit.results import Ending
from dlasplit.selection.default_share import settled
from dlasplit.selection.ranking import ranked
from dlasplit.selection.under_load import standings
from dlasplit.solver.goal import Aim, aim_of
from dlasplit.strategy.acquisition import Candidate, scores, seek_best
from dlasplit.strategy.margins import with_margins
from dlasplit.strategy.option_sweep import is_tuned, next_tuning
from dlasplit.strategy.pareto import seek_front
from dlasplit.strategy.predictor import Forecast, Outlook
from dlasplit.study.trials import Attempt, Prediction
from dlasplit_spaces.plan import GPU_REWRITES
from dlasplit_spaces.space.engine_parameters import INPUTS, PLAIN
from dlasplit_spaces.space.records import Params, SearchSpace
from dlasplit_spaces.text import some


class Advice(NamedTuple):
    params: Params
    """One that was tried, if the solver found no other."""

    prediction: Prediction | None
    ending: Ending | None
    """Set if the plan is not worth its build."""


class Adviser:
    def __init__(self, space: SearchSpace, goal: Goal, *, front: bool) -> None:
        self._space, self._goal, self._front = space, goal, front
        self._atlas = Atlas(space)
        self._prior = Prior(self._atlas)

    def advise(
        self,
        attempts: Sequence[Attempt],
        was_tried: Callable[[Params], bool],
        rng: np.random.Generator,
    ) -> Advice:
        """The cost model sees only the engines that have the baselines' build options."""
        goal = settled(self._goal, self._space, attempts)
        if (params := _rewritten_on_gpu(self._space, goal, attempts)) and not was_tried(params):
            return Advice(params, None, None)
        plain = [one for one in attempts if not is_tuned(self._space, one)]
        beliefs = Beliefs(self._atlas, self._prior, plain, rng)
        outlooks = [Outlook(beliefs, layout) for layout in self._atlas.layouts]
        aim, seekers = self._seekers(outlooks, goal, plain, was_tried)
        candidates = []
        for seek in seekers:
            if candidate := seek():
                if candidate.is_worth_a_build:
                    return _asking_for(candidate.forecast, outlooks, None)
                candidates.append(candidate)
        freed = partial(_without_reformats, outlooks, aim)
        if tuning := next_tuning(self._space, goal, attempts, freed):
            return Advice(tuning, None, None)
        order = standings(attempts, goal)
        ending = _ending(beliefs.faults.culprits, candidates, has_best=bool(order))
        if candidates:
            # Where no plan keeps the limits, the nearest one tells the user which can be kept.
            is_telling = not order and all(one.baseline for one in plain)
            return _asking_for(candidates[0].forecast, outlooks, None if is_telling else ending)
        grants = outlooks[0].grants
        first = grants.request(tuple(options[0] for options in grants.options()))
        return Advice(order[0].params if order else first, None, ending)

    def _seekers(
        self,
        outlooks: Sequence[Outlook],
        goal: Goal,
        attempts: Sequence[Attempt],
        was_tried: Callable[[Params], bool],
    ) -> tuple[Aim, list[Callable[[], Candidate | None]]]:
        """The goal's own, and the front's, which goes first at every other build."""
        own = [(one, outlooks[self._space.form_of(one.plan).number]) for one in attempts]
        built = [(a, outlook.hindsight(a)) for a, outlook in own if a.figures and not a.broken_pins]
        building = [
            outlook.forecast(outlook.grants.expect(one.params))
            for one, outlook in own
            if not one.record and not (one.baseline and self._space.pins)
        ]
        known = [*(forecast for _, forecast in built), *building]
        rivals = [seen for one, seen in built if _may_win(one, goal, outlooks[0].noise)] + building
        taken = {(one.form, one.seating) for one in known}

        def is_new(one: Forecast) -> bool:
            return (one.form, one.seating) not in taken and not was_tried(_request(one, outlooks))

        splits = [one.figures for one in attempts if one.figures and one.figures.dla_share]
        is_profiled = not splits or any(figures.gpu_ms is not None for figures in splits)
        aim = with_margins(
            aim_of(goal, self._space, is_profiled=is_profiled), goal, attempts, built
        )
        seekers = [partial(seek_best, outlooks, aim, rivals, is_new)]
        right = [one for one in known if np.median(one.drift) <= (aim.most_drift or np.inf)]
        if self._front and right and is_profiled:
            front = partial(seek_front, outlooks, aim, right, is_new)
            is_fronts_turn = len(attempts) % 2 == 0
            seekers = [front, *seekers] if is_fronts_turn else [*seekers, front]
        return aim, list(seekers)


def _rewritten_on_gpu(space: SearchSpace, goal: Goal, attempts: Sequence[Attempt]) -> Params | None:
    """The best GPU-only baseline again, as rewritten for the GPU: no prior knows its kernels."""
    form = next((one for one in space.rewritten if one.rewrites == GPU_REWRITES), None)
    if not form or any(one.plan.rewrites == GPU_REWRITES for one in attempts):
        return None
    on_gpu = [one for one in attempts if one.baseline and one.baseline.device == "gpu"]
    if not on_gpu or not all(one.record for one in on_gpu):
        return None
    choice = (ranked(on_gpu, Goal(max_drift=goal.max_drift)) or on_gpu)[0].baseline
    assert choice
    return form.params(dict.fromkeys(form.graph.named, choice))


def _ending(culprits: Sequence[str], left: Sequence[Candidate], *, has_best: bool) -> Ending:
    gain = max((one.gain for one in left), default=0)
    message = "No plan is likely to keep the limits."
    if has_best:
        message = (
            "No plan is likely to beat the best by more than the noise: "
            "the gain to expect from another build is "
            f"{f'about {gain:.1%}' if gain >= 0.001 else 'under 0.1%'}."
        )
    if culprits:
        message += f" The failures or wrong outputs were traced to {some(culprits)}."
    return Ending("converged", message)


def _without_reformats(outlooks: Sequence[Outlook], aim: Aim) -> Params | None:
    if {*outlooks[0].layout.space.switches.get(INPUTS, ())} <= {PLAIN, "linear"}:
        return None
    solved = (one.solve(aim, 0, halving=False, free=one.layout.dla_ends()) for one in outlooks)
    best = min(filter(None, solved), key=lambda one: np.median(scores(one, aim)), default=None)
    return _request(best, outlooks) if best else None


def _may_win(attempt: Attempt, goal: Goal, noise: float) -> bool:
    """Whether it keeps the limits, or may yet when it is timed again."""
    assert attempt.figures
    if attempt.retimings:
        return bool(standings([attempt], goal))
    over = excesses(goal, attempt.figures).items()
    return all(excess <= 3 * noise * name.endswith("_ms") for name, excess in over)


def _request(forecast: Forecast, outlooks: Sequence[Outlook]) -> Params:
    return outlooks[forecast.form].grants.request(forecast.seating)


def _asking_for(forecast: Forecast, outlooks: Sequence[Outlook], ending: Ending | None) -> Advice:
    low, middle, high = np.quantile(forecast.ms["latency"], [0.16, 0.5, 0.84]).tolist()
    prediction = Prediction(latency_ms=middle, doubt_ms=(high - low) / 2)
    return Advice(_request(forecast, outlooks), prediction, ending)
