"""Moving an aim's limits to where the measurements say that the goal's will be kept."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dlasplit.goal import Goal, constraint_violations
from dlasplit.selection.under_load import misses_deadline
from dlasplit.solver.goal import SolverGoal
from dlasplit.strategy.predictor import PosteriorPrediction
from dlasplit.study.trials import TrialView


def with_margins(
    aim: SolverGoal,
    goal: Goal,
    trials: Sequence[TrialView],
    built: Sequence[tuple[TrialView, PosteriorPrediction]],
) -> SolverGoal:
    return _as_loaded(_as_scored(_as_profiled(aim, built), goal, trials), goal, trials)


def _as_profiled(
    aim: SolverGoal, built: Sequence[tuple[TrialView, PosteriorPrediction]]
) -> SolverGoal:
    """A limit on GPU time is judged by a profile, which overstates many short rows.

    So it is scaled by how the profile and the model differ on the engine that came nearest to it.
    """
    pairs = [
        (one.figures.gpu_ms, float(np.median(seen.ms["gpu-time"])))
        for one, seen in built
        if one.figures and one.figures.gpu_ms
    ]
    if not pairs or not (limit_ms := aim.most_ms.get("gpu-time")):
        return aim
    profiled_ms, modelled_ms = min(pairs, key=lambda pair: abs(pair[0] - limit_ms))
    return replace(aim, most_ms={**aim.most_ms, "gpu-time": limit_ms * modelled_ms / profiled_ms})


def _as_scored(aim: SolverGoal, goal: Goal, trials: Sequence[TrialView]) -> SolverGoal:
    """A metric cannot be foreseen, so it becomes a drift below the least at which it has failed."""
    passed, failed = [0.0], list[float]()
    for figures in (one.figures for one in trials if one.figures and one.figures.drift):
        has_failed = constraint_violations(goal, figures).get("metric_drop", 0) > 0
        (failed if has_failed else passed).append(figures.drift or 0)
    if not failed or not aim.most_drift:
        return aim
    safe = max(drift for drift in passed if drift < min(failed))
    return replace(aim, most_drift=min(aim.most_drift, (safe + min(failed)) / 2))


def _as_loaded(aim: SolverGoal, goal: Goal, trials: Sequence[TrialView]) -> SolverGoal:
    """The limit on latency leaves room for what the load added to the last plan that broke it."""
    added_ms = [
        one.under_load.latency_p99_ms - one.figures.latency_ms
        for one in trials
        if one.under_load and one.figures and not one.baseline and misses_deadline(one, goal)
    ]
    if not added_ms:
        return aim
    most_ms = aim.most_ms["latency"]
    return replace(
        aim, most_ms={**aim.most_ms, "latency": max(most_ms - added_ms[-1], most_ms / 10)}
    )
