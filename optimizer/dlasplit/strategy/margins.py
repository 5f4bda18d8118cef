"""Adjusting the solver's limits for what the cost model does not predict.

A trial is also judged by the user's metric and by its run under load. The solver knows neither of
these, so its limits are moved to where the trials suggest that the user's will be kept.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from dlasplit.goal import Goal, constraint_violations
from dlasplit.selection.under_load import misses_deadline
from dlasplit.solver.goal import SolverGoal
from dlasplit.study.trials import TrialView

_FEWEST_MISSES = 3
_MOST_DRIFT_MARGIN = 1.25


def with_margins(target: SolverGoal, goal: Goal, trials: Sequence[TrialView]) -> SolverGoal:
    """Return `target`, which is the solver's version of `goal`, with its limits adjusted."""
    return _with_load_margin(_with_metric_margin(target, goal, trials), goal, trials)


def drift_margin(goal: Goal, trials: Sequence[TrialView]) -> float:
    """Return the factor by which predicted drifts are raised, once most plans break their limit.

    The solver picks the plans whose drift the model underrates most. Without this margin a search
    can spend its whole budget just above the limit.
    """
    if not goal.max_drift:
        return 1
    drifts = [t.figures.drift for t in trials if t.figures and t.figures.drift and not t.baseline]
    misses = [drift / goal.max_drift for drift in drifts if drift > goal.max_drift]
    if len(misses) < max(_FEWEST_MISSES, len(drifts) / 2):
        return 1
    return min(statistics.median(misses), _MOST_DRIFT_MARGIN)


def _with_metric_margin(target: SolverGoal, goal: Goal, trials: Sequence[TrialView]) -> SolverGoal:
    """Lower the limit on drift to stand in for that on the metric, which cannot be predicted.

    It goes halfway between the lowest drift at which the metric failed and the next lower one at
    which it passed.
    """
    passed, failed = [0.0], list[float]()
    for trial in trials:
        if not trial.figures or not trial.figures.drift or trial.figures.metric_drop is None:
            continue
        if constraint_violations(goal, trial.figures).get("metric_drop", 0) > 0:
            failed.append(trial.figures.drift)
        else:
            passed.append(trial.figures.drift)
    if not failed:
        return target
    safe = max(drift for drift in passed if drift < min(failed))
    return replace(target, max_drift=min(target.max_drift or math.inf, (safe + min(failed)) / 2))


def _with_load_margin(target: SolverGoal, goal: Goal, trials: Sequence[TrialView]) -> SolverGoal:
    """Lower the limit on latency by what the load added to the last plan that missed it."""
    added_ms = [
        trial.under_load.latency_p99_ms - trial.figures.latency_ms
        for trial in trials
        if trial.under_load
        and trial.figures
        and not trial.baseline
        and misses_deadline(trial, goal)
    ]
    if not added_ms:
        return target
    limit_ms = target.max_ms["latency"]
    lowered_ms = max(limit_ms - added_ms[-1], limit_ms / 10)
    return replace(target, max_ms={**target.max_ms, "latency": lowered_ms})
