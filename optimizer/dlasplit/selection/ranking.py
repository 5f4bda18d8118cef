"""Which plan is best, and which must be timed again before it may be called so."""

import math
import statistics
from collections.abc import Sequence
from itertools import combinations

from dlasplit.figures import Figures
from dlasplit.goal import Goal, constraint_violations, objective_ms
from dlasplit.study.trials import TrialView

FINALISTS = 3
RETIMINGS = 2
MOST_RETIMINGS = 14

_LIKELY_NOISE = 0.01
_PROFILER_SLOWDOWN = 1.1
_TIMED_LIMITS = ("latency_ms", "gpu_ms")


def noise(trials: Sequence[TrialView]) -> float | None:
    """The relative standard deviation of a timing, by the engines that have several.

    A timing that something disturbed is left out, or it would turn every close race into a tie.
    """
    gaps = [abs(math.log(a / b)) for one in trials for a, b in combinations(one.timings_ms, 2)]
    if not gaps:
        return None
    usual = statistics.median(gaps)
    return math.sqrt(statistics.fmean(gap**2 for gap in gaps if gap <= 6 * usual) / 2)


def ranked(trials: Sequence[TrialView], goal: Goal) -> list[TrialView]:
    """The plans that keep the limits, best first.

    Those within a finalist's noise of the lowest objective are ordered by transfer time, then
    latency.
    """
    kept = [(one, figures) for one, figures in _candidates(trials) if not _excess(goal, figures)]
    if not kept:
        return []
    lowest = min(objective_ms(goal, figures) for _, figures in kept)
    tie = lowest * (1 + (noise(trials) or 0) / math.sqrt(1 + RETIMINGS))

    def order(figures: Figures) -> tuple[float, ...]:
        objective = max(objective_ms(goal, figures), tie)
        return objective, figures.or_latency(figures.transfer_ms), figures.latency_ms

    return [one for one, _ in sorted(kept, key=lambda pair: order(pair[1]))]


def closest(trials: Sequence[TrialView], goal: Goal) -> TrialView | None:
    """The plan that breaks the limits least."""
    pairs = _candidates(trials)
    return min(pairs, key=lambda pair: _excess(goal, pair[1]))[0] if pairs else None


def due_for_retiming(trials: Sequence[TrialView], goal: Goal) -> list[TrialView]:
    """The finalists that lack a timing. Ask again after timing them: another may then lead."""
    order = ranked(trials, goal)
    confirmed = sum(len(one.retimings) >= RETIMINGS for one in order[: 2 * FINALISTS])
    leaders = order[: 1 if confirmed >= FINALISTS else FINALISTS]
    due = [one for one in leaders if len(one.retimings) < RETIMINGS]
    best = order[0].figures if order else None
    to_beat = objective_ms(goal, best) if best else math.inf
    return due or _on_the_edge(trials, goal, to_beat) or _disturbed(trials, goal, to_beat)


def _disturbed(trials: Sequence[TrialView], goal: Goal, to_beat: float) -> list[TrialView]:
    """Those that were slower than their own profiled run, and would lead if they were not."""
    due = []
    for one, figures in _candidates(trials):
        profiled_ms = sum(row.ms for row in one.measurement.profile) if one.measurement else 0
        if len(one.retimings) < RETIMINGS and 0 < profiled_ms < figures.latency_ms:
            calm = figures.at_latency(profiled_ms / _PROFILER_SLOWDOWN)
            if not _excess(goal, calm) and objective_ms(goal, calm) < to_beat:
                due.append(one)
    return due[:FINALISTS]


def _on_the_edge(trials: Sequence[TrialView], goal: Goal, to_beat: float) -> list[TrialView]:
    """The leader and its betters, while noise leaves it open whether they keep a limit on time."""
    spread = noise(trials)
    edgy = []
    for one, figures in _candidates(trials):
        over = constraint_violations(goal, figures)
        timed = [over.pop(name) for name in _TIMED_LIMITS if name in over]
        margin = 3 * (_LIKELY_NOISE if spread is None else spread) / len(one.timings_ms) ** 0.5
        is_open = timed and abs(max(timed)) < margin and max(over.values(), default=0) <= 0
        if (
            is_open
            and objective_ms(goal, figures) <= to_beat
            and len(one.retimings) < MOST_RETIMINGS
        ):
            edgy.append(one)
    return edgy[:FINALISTS]


def _candidates(trials: Sequence[TrialView]) -> list[tuple[TrialView, Figures]]:
    """Engines that keep the user's pins, and have not failed on every later run."""
    return [
        (one, one.figures)
        for one in trials
        if one.figures and not one.broken_pins and one.retimings != (None,) * RETIMINGS
    ]


def _excess(goal: Goal, figures: Figures) -> float:
    """The number of limits that are broken, plus a fraction that grows with how far."""
    broken = [excess for excess in constraint_violations(goal, figures).values() if excess > 0]
    return len(broken) + sum(broken) / (1 + sum(broken))
