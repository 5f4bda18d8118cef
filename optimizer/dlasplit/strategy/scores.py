"""Scoring plans against a goal, under each posterior sample."""

from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.graph import Floats
from dlasplit.cost_model.plan_costs import FigureSamples
from dlasplit.solver.goal import SolverGoal
from dlasplit.strategy.predictor import PosteriorPrediction

_MEDIAN_WEIGHT = 2
_ROUNDING = 1e-9
_LARGEST = 1e30  # stands for infinity as a divisor


class Candidate(NamedTuple):
    """A plan that could be built next, with its acquisition value."""

    prediction: PosteriorPrediction

    expected_improvement: float
    """The mean of its improvements over the samples, where a failed build counts as none."""

    priority: float
    """That plus twice the median improvement, so that a likely gain comes before a gamble."""

    @classmethod
    def of(cls, prediction: PosteriorPrediction, gains: Floats) -> "Candidate":
        success = prediction.success_probability
        return cls(prediction, success * float(gains.mean()), success * priorities(gains).item())


def priorities(gains: Floats) -> Floats:
    """Return the priority of each plan, given a row of improvements for each."""
    middle = gains.shape[1] // 2
    medians = np.partition(gains, middle, axis=1)[:, middle]
    return np.asarray(gains.mean(axis=1) + _MEDIAN_WEIGHT * medians)


def objective_samples(figures: FigureSamples, goal: SolverGoal) -> Floats:
    """Return the goal's time, plus a little of those that break ties, whatever the limits."""
    return np.asarray(sum(weight * figures.ms[time] for time, weight in goal.weights.items()))


def excess(figures: FigureSamples, goal: SolverGoal, time_margin: float = 0) -> Floats:
    """Return the most by which any limit is broken, relative to that limit, or else 0.

    A limit on a time counts as broken unless it is kept by `time_margin`.
    """
    worst = np.maximum(figures.subgraphs / max(goal.max_subgraphs, 0.5) - 1, 0)
    if goal.min_share:
        worst = np.maximum(worst, 1 - (figures.dla_share + _ROUNDING) / goal.min_share)
    worst = worst.astype(figures.drift.dtype)
    if goal.max_drift:
        worst = np.maximum(worst, figures.drift / goal.max_drift - 1)
    for time, limit_ms in goal.max_ms.items():
        worst = np.maximum(worst, figures.ms[time] * ((1 + time_margin) / limit_ms) - 1)
    return np.asarray(worst)


def feasible_objective(figures: FigureSamples, goal: SolverGoal, time_margin: float = 0) -> Floats:
    """Return the objective under each sample, or infinity where a limit is broken."""
    is_broken = excess(figures, goal, time_margin) > 0
    return np.where(is_broken, np.inf, objective_samples(figures, goal))


def improvements(
    figures: FigureSamples, goal: SolverGoal, incumbent: Floats, noise: float
) -> Floats:
    """Return the relative improvement under each sample, as far as timings could confirm it.

    So only what exceeds the noise counts, and limits on time must be kept by half of the noise. The
    improvement is nearly 1 for the only plan that keeps the limits.
    """
    objective = feasible_objective(figures, goal, time_margin=noise / 2)
    ratios = objective / np.minimum(incumbent, _LARGEST)
    return np.asarray(np.maximum(1 - noise - ratios, 0))
