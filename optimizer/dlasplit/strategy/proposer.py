"""From a study's trials to the next plan, or to the reason that none is worth a build."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.prior import Prior
from dlasplit.cost_model.shared_index import SharedIndex
from dlasplit.cost_model.surrogate import Surrogate
from dlasplit.goal import Goal, constraint_violations
from dlasplit.results import Ending
from dlasplit.selection.default_share import resolve_defaults
from dlasplit.selection.ranking import ranked
from dlasplit.selection.under_load import rank_under_load
from dlasplit.solver.goal import SolverGoal, solver_goal
from dlasplit.strategy.acquisition import Candidate, propose_best, scores
from dlasplit.strategy.margins import with_margins
from dlasplit.strategy.option_sweep import is_tuned, next_tuning
from dlasplit.strategy.pareto import propose_pareto
from dlasplit.strategy.predictor import PosteriorPrediction, Predictor
from dlasplit.study.trials import Prediction, TrialView
from dlasplit_spaces.plan import GPU_REWRITES
from dlasplit_spaces.space.engine_parameters import INPUTS, PLAIN
from dlasplit_spaces.space.records import Params, SearchSpace
from dlasplit_spaces.text import some


class Proposal(NamedTuple):
    params: Params
    """One that was tried, if the solver found no other."""

    prediction: Prediction | None
    ending: Ending | None
    """Set if the plan is not worth its build."""


class Proposer:
    def __init__(self, space: SearchSpace, goal: Goal, *, front: bool) -> None:
        self._space, self._goal, self._front = space, goal, front
        self._index = SharedIndex(space)
        self._prior = Prior(self._index)

    def propose(
        self,
        trials: Sequence[TrialView],
        was_tried: Callable[[Params], bool],
        rng: np.random.Generator,
    ) -> Proposal:
        """The cost model sees only the engines that have the baselines' build options."""
        goal = resolve_defaults(self._goal, self._space, trials)
        if (params := _rewritten_on_gpu(self._space, goal, trials)) and not was_tried(params):
            return Proposal(params, None, None)
        plain = [one for one in trials if not is_tuned(self._space, one)]
        surrogate = Surrogate(self._index, self._prior, plain, rng)
        predictors = [Predictor(surrogate, layout) for layout in self._index.layouts]
        aim, seekers = self._seekers(predictors, goal, plain, was_tried)
        candidates = []
        for seek in seekers:
            if candidate := seek():
                if candidate.passes_threshold:
                    return _asking_for(candidate.forecast, predictors, None)
                candidates.append(candidate)
        freed = partial(_without_reformats, predictors, aim)
        if tuning := next_tuning(self._space, goal, trials, freed):
            return Proposal(tuning, None, None)
        order = rank_under_load(trials, goal)
        ending = _ending(surrogate.faults.failing_groups, candidates, has_best=bool(order))
        if candidates:
            # Where no plan keeps the limits, the nearest one tells the user which can be kept.
            is_telling = not order and all(one.baseline for one in plain)
            return _asking_for(candidates[0].forecast, predictors, None if is_telling else ending)
        grants = predictors[0].grants
        first = grants.request(tuple(options[0] for options in grants.options()))
        return Proposal(order[0].params if order else first, None, ending)

    def _seekers(
        self,
        predictors: Sequence[Predictor],
        goal: Goal,
        trials: Sequence[TrialView],
        was_tried: Callable[[Params], bool],
    ) -> tuple[SolverGoal, list[Callable[[], Candidate | None]]]:
        """The goal's own, and the front's, which goes first at every other build."""
        own = [(one, predictors[self._space.variant_of(one.plan).number]) for one in trials]
        built = [
            (a, predictor.predict_measured(a))
            for a, predictor in own
            if a.figures and not a.broken_pins
        ]
        building = [
            predictor.forecast(predictor.grants.expect(one.params))
            for one, predictor in own
            if not one.record and not (one.baseline and self._space.pins)
        ]
        known = [*(forecast for _, forecast in built), *building]
        rivals = [
            seen for one, seen in built if _may_win(one, goal, predictors[0].noise)
        ] + building
        taken = {(one.variant, one.assignment) for one in known}

        def is_new(one: PosteriorPrediction) -> bool:
            return (one.variant, one.assignment) not in taken and not was_tried(
                _request(one, predictors)
            )

        splits = [one.figures for one in trials if one.figures and one.figures.dla_share]
        is_profiled = not splits or any(figures.gpu_ms is not None for figures in splits)
        aim = with_margins(
            solver_goal(goal, self._space, is_profiled=is_profiled), goal, trials, built
        )
        seekers = [partial(propose_best, predictors, aim, rivals, is_new)]
        right = [one for one in known if np.median(one.drift) <= (aim.most_drift or np.inf)]
        if self._front and right and is_profiled:
            front = partial(propose_pareto, predictors, aim, right, is_new)
            is_fronts_turn = len(trials) % 2 == 0
            seekers = [front, *seekers] if is_fronts_turn else [*seekers, front]
        return aim, list(seekers)


def _rewritten_on_gpu(space: SearchSpace, goal: Goal, trials: Sequence[TrialView]) -> Params | None:
    """The best GPU-only baseline again, as rewritten for the GPU: no prior knows its kernels."""
    variant = next((one for one in space.rewritten if one.rewrites == GPU_REWRITES), None)
    if not variant or any(one.plan.rewrites == GPU_REWRITES for one in trials):
        return None
    on_gpu = [one for one in trials if one.baseline and one.baseline.device == "gpu"]
    if not on_gpu or not all(one.record for one in on_gpu):
        return None
    choice = (ranked(on_gpu, Goal(max_drift=goal.max_drift)) or on_gpu)[0].baseline
    assert choice
    return variant.params(dict.fromkeys(variant.graph.named, choice))


def _ending(failing_groups: Sequence[str], left: Sequence[Candidate], *, has_best: bool) -> Ending:
    gain = max((one.gain for one in left), default=0)
    message = "No plan is likely to keep the limits."
    if has_best:
        message = (
            "No plan is likely to beat the best by more than the noise: "
            "the gain to expect from another build is "
            f"{f'about {gain:.1%}' if gain >= 0.001 else 'under 0.1%'}."
        )
    if failing_groups:
        message += f" The failures or wrong outputs were traced to {some(failing_groups)}."
    return Ending("converged", message)


def _without_reformats(predictors: Sequence[Predictor], aim: SolverGoal) -> Params | None:
    if {*predictors[0].layout.space.switches.get(INPUTS, ())} <= {PLAIN, "linear"}:
        return None
    solved = (one.solve(aim, 0, halving=False, free=one.layout.dla_ends()) for one in predictors)
    best = min(filter(None, solved), key=lambda one: np.median(scores(one, aim)), default=None)
    return _request(best, predictors) if best else None


def _may_win(trial: TrialView, goal: Goal, noise: float) -> bool:
    """Whether it keeps the limits, or may yet when it is timed again."""
    assert trial.figures
    if trial.retimings:
        return bool(rank_under_load([trial], goal))
    over = constraint_violations(goal, trial.figures).items()
    return all(excess <= 3 * noise * name.endswith("_ms") for name, excess in over)


def _request(forecast: PosteriorPrediction, predictors: Sequence[Predictor]) -> Params:
    return predictors[forecast.variant].grants.request(forecast.assignment)


def _asking_for(
    forecast: PosteriorPrediction, predictors: Sequence[Predictor], ending: Ending | None
) -> Proposal:
    low, middle, high = np.quantile(forecast.ms["latency"], [0.16, 0.5, 0.84]).tolist()
    prediction = Prediction(latency_ms=middle, doubt_ms=(high - low) / 2)
    return Proposal(_request(forecast, predictors), prediction, ending)
