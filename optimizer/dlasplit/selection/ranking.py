"""Ranking the measured plans, and deciding which must be timed again before one is called best.

The finalists are the few plans at the top of the ranking.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import combinations

from dlasplit.figures import FIGURES, Figures
from dlasplit.goal import Goal, constraint_violations, objective_ms
from dlasplit.study.trials import TrialView

FINALISTS = 3
RETIMINGS = 2
MOST_RETIMINGS = 14

_LIKELY_NOISE = 0.01
_PROFILER_SLOWDOWN = 1.1


def noise(trials: Sequence[TrialView]) -> float | None:
    """Estimate the relative standard deviation of a timing from the engines that have several.

    A timing that something disturbed is left out, or it would turn every close race into a tie.
    """
    pairs = (pair for trial in trials for pair in combinations(trial.timings_ms, 2))
    gaps = [abs(math.log(first / second)) for first, second in pairs]
    if not gaps:
        return None
    usual = statistics.median(gaps)
    return math.sqrt(statistics.fmean(gap**2 for gap in gaps if gap <= 6 * usual) / 2)


def ranked(trials: Sequence[TrialView], goal: Goal) -> list[TrialView]:
    """Return the trials that keep the limits, best first.

    Trials whose objective is within the noise of the lowest one count as tied. They are ordered by
    their transfer time, and then by their latency.
    """
    feasible = [pair for pair in _candidates(trials) if not _infeasibility(goal, pair[1])]
    if not feasible:
        return []
    lowest = min(objective_ms(goal, figures) for _, figures in feasible)
    tie = lowest * (1 + (noise(trials) or 0) / math.sqrt(1 + RETIMINGS))

    def order(figures: Figures) -> tuple[float, ...]:
        objective = max(objective_ms(goal, figures), tie)
        return objective, figures.or_latency(figures.transfer_ms), figures.latency_ms

    return [trial for trial, _ in sorted(feasible, key=lambda pair: order(pair[1]))]


def closest(trials: Sequence[TrialView], goal: Goal) -> TrialView | None:
    """Return the trial that breaks the limits least."""
    pairs = _candidates(trials)
    return min(pairs, key=lambda pair: _infeasibility(goal, pair[1]))[0] if pairs else None


def due_for_retiming(trials: Sequence[TrialView], goal: Goal) -> list[TrialView]:
    """Return the trials to time again. Call it again afterwards, since another may then lead."""
    order = ranked(trials, goal)
    confirmed = sum(len(trial.retimings) >= RETIMINGS for trial in order[: 2 * FINALISTS])
    leaders = order[: 1 if confirmed >= FINALISTS else FINALISTS]
    due = [trial for trial in leaders if len(trial.retimings) < RETIMINGS]
    best = order[0].figures if order else None
    to_beat = objective_ms(goal, best) if best else math.inf
    return due or _near_a_limit(trials, goal, to_beat) or _disturbed(trials, goal, to_beat)


def _disturbed(trials: Sequence[TrialView], goal: Goal, to_beat: float) -> list[TrialView]:
    """Return the trials that would lead, but for a timing that something must have disturbed.

    The sign of that is a latency above the total of the profiled run, which is normally slower.
    """
    due = []
    for trial, figures in _candidates(trials):
        profiled_ms = sum(row.ms for row in trial.measurement.profile) if trial.measurement else 0
        if len(trial.retimings) < RETIMINGS and 0 < profiled_ms < figures.latency_ms:
            calm = figures.at_latency(profiled_ms / _PROFILER_SLOWDOWN)
            if not _infeasibility(goal, calm) and objective_ms(goal, calm) < to_beat:
                due.append(trial)
    return due[:FINALISTS]


def _near_a_limit(trials: Sequence[TrialView], goal: Goal, to_beat: float) -> list[TrialView]:
    """Return the trials that could win, and that are within the noise of a limit on time."""
    spread = noise(trials)
    due = []
    for trial, figures in _candidates(trials):
        violations = constraint_violations(goal, figures).items()
        of_times = [violation for name, violation in violations if FIGURES[name].is_time]
        of_others = [violation for name, violation in violations if not FIGURES[name].is_time]
        margin = 3 * (_LIKELY_NOISE if spread is None else spread) / len(trial.timings_ms) ** 0.5
        is_undecided = of_times and abs(max(of_times)) < margin and max(of_others, default=0) <= 0
        could_win = objective_ms(goal, figures) <= to_beat
        if is_undecided and could_win and len(trial.retimings) < MOST_RETIMINGS:
            due.append(trial)
    return due[:FINALISTS]


def _candidates(trials: Sequence[TrialView]) -> list[tuple[TrialView, Figures]]:
    """Return the engines that keep the user's pins and have not failed on every later run."""
    return [
        (trial, trial.figures)
        for trial in trials
        if trial.figures and not trial.broken_pins and trial.retimings != (None,) * RETIMINGS
    ]


def _infeasibility(goal: Goal, figures: Figures) -> float:
    """Return the number of broken limits, plus a fraction that grows with the violations."""
    broken = [size for size in constraint_violations(goal, figures).values() if size > 0]
    return len(broken) + sum(broken) / (1 + sum(broken))
