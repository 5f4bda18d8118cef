"""The acquisition for `--front`, which fills in the Pareto front of latency and GPU time.

Candidates come from the epsilon-constraint method: the least GPU time under a limit on latency.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dlasplit.cost_model.graph import Floats
from dlasplit.strategy.predictor import PosteriorPrediction
from dlasplit.strategy.scores import Candidate
from dlasplit.strategy.state import SearchState
from dlasplit.strategy.stopping import is_worth_building

_MAX_GAPS = 6
_SOLVE_BUDGET = 2000  # in groups times solves

_EARLY_EXIT_IMPROVEMENT = 0.02
"""After three solves, no more are made once a candidate has this expected improvement."""

_Point = tuple[float, float]
"""A plan's median latency and GPU time."""


def propose_pareto(state: SearchState) -> PosteriorPrediction | None:
    """Return the new plan that is expected to improve most on the front, if it is worth a build.

    It solves for the least GPU time of all, and then under a latency in each of the largest gaps.
    Of the goal, only the limits on subgraphs and drift apply.
    """
    goal, predictors = state.goal, state.open_predictors
    drift_limit = goal.max_drift or np.inf
    known = [plan for plan in state.known if np.median(plan.figures.drift) <= drift_limit]
    if not known or not state.is_profiled:
        return None
    unlimited = replace(goal, minimize="gpu-time", max_ms={}, min_share=0)
    limited = [
        replace(unlimited, max_ms={"latency": ms}) for ms in _gap_midpoints(known)[:_MAX_GAPS]
    ]
    max_solves = max(4, _SOLVE_BUDGET // predictors[0].cost_graph.n_groups)
    noise = 2 * predictors[0].noise
    candidates: list[Candidate] = []
    for step, subgoal in enumerate([unlimited, *limited][:max_solves]):
        found_new = False
        for predictor in predictors:
            bisect = predictor.failures.has_unexplained_failures
            prediction = predictor.solve(subgoal, exploration_scale=0, bisect_failures=bisect)
            if prediction and state.is_new(prediction):
                improvements = _improvements(prediction, known)
                candidates.append(Candidate.of(prediction, np.maximum(improvements - noise, 0)))
                found_new = True
        is_good_enough = any(
            candidate.expected_improvement >= _EARLY_EXIT_IMPROVEMENT for candidate in candidates
        )
        if found_new and step > 1 and is_good_enough:
            break
    best = max(candidates, key=lambda candidate: candidate.expected_improvement, default=None)
    return best.prediction if best and is_worth_building(best, gain=0) else None


def _gap_midpoints(known: Sequence[PosteriorPrediction]) -> list[float]:
    """Return the latency in the middle of each gap in the front, the largest gap by area first."""
    points: list[_Point] = sorted(
        (
            float(np.median(plan.figures.ms["latency"])),
            float(np.median(plan.figures.ms["gpu-time"])),
        )
        for plan in known
    )
    front = points[:1]
    for latency_ms, gpu_ms in points:
        if gpu_ms < front[-1][1]:
            front.append((latency_ms, gpu_ms))

    def area(gap: tuple[_Point, _Point]) -> float:
        (faster_ms, more_gpu_ms), (slower_ms, less_gpu_ms) = gap
        return (slower_ms - faster_ms) * (more_gpu_ms - less_gpu_ms)

    gaps = sorted(pairwise(front), key=area, reverse=True)
    return [(faster_ms + slower_ms) / 2 for (faster_ms, _), (slower_ms, _) in gaps]


def _improvements(prediction: PosteriorPrediction, known: Sequence[PosteriorPrediction]) -> Floats:
    """Return how much worse a plan could be in both times before a known plan dominated it.

    This is the epsilon indicator, under each posterior sample. Latency is relative to the plan's
    own, and GPU time to the lowest known latency.
    """
    latency_ms, gpu_ms = prediction.figures.ms["latency"], prediction.figures.ms["gpu-time"]
    fastest_ms = np.min([plan.figures.ms["latency"] for plan in known], axis=0)
    leads = [
        np.maximum(
            plan.figures.ms["latency"] / latency_ms - 1,
            (plan.figures.ms["gpu-time"] - gpu_ms) / fastest_ms,
        )
        for plan in known
    ]
    return np.asarray(np.maximum(0, np.min(leads, axis=0)))
