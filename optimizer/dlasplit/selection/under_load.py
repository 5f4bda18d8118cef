"""The last round: which plans are run under the user's real load, and which of them wins."""

from collections.abc import Sequence

from dlasplit.goal import Goal
from dlasplit.selection.ranking import FINALISTS, closest, ranked
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import GPU_REWRITES
from dlasplit_workers.board import UnderLoad

_LIKE_LATENCY = 1.05
_LIKE_SHARE = 0.01


def due_for_load(trials: Sequence[TrialView], goal: Goal) -> list[TrialView]:
    """Ask again after running them: one that breaks the limit on latency gives way to the next.

    Beside the leaders are the plans that need the GPU least and least often, since a busy GPU may
    favour those, and the fastest baseline of each kind.
    """
    order = _still_in(trials, goal)
    timed = [(one, one.figures) for one in order if one.figures]
    entrants = order[:FINALISTS]
    if timed:
        entrants.append(min(timed, key=lambda pair: pair[1].or_latency(pair[1].gpu_ms))[0])
        entrants.append(min(timed, key=lambda pair: pair[1].dla_subgraphs)[0])
        entrants += filter(None, [*fastest_baselines(trials), rewritten_for_gpu(trials)])
    return list({one.number: one for one in entrants if not one.was_loaded}.values())


def fastest_baselines(trials: Sequence[TrialView]) -> list[TrialView]:
    """Of TensorRT's own fallbacks, and of the GPU-only engines."""
    fastest: dict[str, TrialView] = {}
    timed = [(one.figures.latency_ms, one) for one in trials if one.figures]
    for _, one in sorted(timed, key=lambda pair: pair[0]):
        if one.baseline:
            fastest.setdefault(one.baseline.device, one)
    return [fastest[device] for device in sorted(fastest)]


def rewritten_for_gpu(trials: Sequence[TrialView]) -> TrialView | None:
    """What a user who rewrote the model would have without the DLA: the first such engine."""
    own = (one for one in trials if one.plan.rewrites == GPU_REWRITES)
    return next((one for one in own if one.figures and not one.figures.dla_subgraphs), None)


def gains_nothing(split: UnderLoad, on_gpu: UnderLoad) -> bool:
    """Whether a split is the slower beside the other model, and leaves that no more."""
    freed = (split.beside_kept or 0) - (on_gpu.beside_kept or 0)
    return split.latency_p99_ms > _LIKE_LATENCY * on_gpu.latency_p99_ms and freed < _LIKE_SHARE


def rank_under_load(trials: Sequence[TrialView], goal: Goal) -> list[TrialView]:
    """The plans that keep the limits, best first. Once the leader has run under a load, by that."""
    order = _still_in(trials, goal)
    loaded = [(one, one.under_load) for one in order if one.under_load]
    if not order or not order[0].under_load or order[0].under_load.beside_kept is None:
        return order
    least_ms = min(load.latency_p99_ms for _, load in loaded) * _LIKE_LATENCY
    most_kept = max(load.beside_kept or 0 for _, load in loaded) - _LIKE_SHARE

    def merit(load: UnderLoad) -> tuple[float, ...]:
        p99_ms, kept = load.latency_p99_ms, load.beside_kept or 0
        if goal.minimize == "gpu-time":
            return (-min(kept, most_kept),)
        return max(p99_ms, least_ms), -kept, p99_ms

    best_first = [one for one, load in sorted(loaded, key=lambda pair: merit(pair[1]))]
    return best_first + [one for one in order if not one.under_load]


def closest_under_load(trials: Sequence[TrialView], goal: Goal) -> TrialView | None:
    """Where no plan keeps the limits, the one that breaks them least."""
    loaded = [(one.under_load, one) for one in ranked(trials, goal) if one.under_load]
    if loaded:
        return min(loaded, key=lambda pair: pair[0].latency_p99_ms)[1]
    return closest(trials, goal)


def misses_deadline(trial: TrialView, goal: Goal) -> bool:
    """Under a load, the limit on latency is one on its 99th percentile."""
    load, most_ms = trial.under_load, goal.max_latency_ms
    return bool(load and most_ms and load.latency_p99_ms > most_ms)


def _still_in(trials: Sequence[TrialView], goal: Goal) -> list[TrialView]:
    """A plan that fails under the load is out, unless all do: then the fault is not the plan's."""
    can_run = any(one.under_load for one in trials)
    return [
        one
        for one in ranked(trials, goal)
        if not misses_deadline(one, goal)
        and not (can_run and one.was_loaded and not one.under_load)
    ]
