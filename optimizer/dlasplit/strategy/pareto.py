"""Choosing the plan that is most worth a build, for the trade-off between latency and GPU time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dlasplit.solver.goal import SolverGoal
from dlasplit.strategy.acquisition import Candidate, worthiest
from dlasplit.strategy.predictor import PosteriorPrediction, Predictor

_GAPS = 6
_PLAINLY_WORTH = 0.5


def propose_pareto(
    predictors: Sequence[Predictor],
    aim: SolverGoal,
    known: Sequence[PosteriorPrediction],
    is_new: Callable[[PosteriorPrediction], bool],
) -> Candidate | None:
    """Try for the least GPU time of all, and then under a latency amid each of the widest gaps."""
    aim = replace(aim, minimize="gpu-time", most_ms={}, least_share=0)
    aims = [aim, *(replace(aim, most_ms={"latency": ms}) for ms in _amid_gaps(known)[:_GAPS])]
    found: list[Candidate] = []
    for round, one in enumerate(aims[: predictors[0].affordable_solves]):
        solved = (
            predictor.solve(one, 0, halving=predictor.faults.are_open) for predictor in predictors
        )
        new = [_weighed(f, known, predictors[0].noise) for f in solved if f and is_new(f)]
        found += new
        if new and round > 1 and any(candidate.chance >= _PLAINLY_WORTH for candidate in found):
            break
    return worthiest(found)


def _amid_gaps(known: Sequence[PosteriorPrediction]) -> list[float]:
    points = sorted((np.median(one.ms["latency"]), np.median(one.ms["gpu-time"])) for one in known)
    front = points[:1]
    for point in points:
        if point[1] < front[-1][1]:
            front.append(point)
    gaps = sorted(
        pairwise(front), key=lambda gap: (gap[1][0] - gap[0][0]) * (gap[1][1] - gap[0][1])
    )
    return [float(left[0] + right[0]) / 2 for left, right in gaps]


def _weighed(
    forecast: PosteriorPrediction, known: Sequence[PosteriorPrediction], noise: float
) -> Candidate:
    """Its gain is how much worse it could be in both figures before a known plan matched it."""
    latency, gpu = forecast.ms["latency"], forecast.ms["gpu-time"]
    fastest = np.min([one.ms["latency"] for one in known], axis=0)
    leads = [
        np.maximum(one.ms["latency"] / latency - 1, (one.ms["gpu-time"] - gpu) / fastest)
        for one in known
    ]
    gains, built = np.maximum(0, np.min(leads, axis=0)), forecast.chance_to_build
    return Candidate(
        forecast, built * float(gains.mean()), built * float((gains > 2 * noise).mean())
    )
