"""The verdict on a plan: whether the GPU time that it frees is worth the latency that it adds.

The terminal, the pages, the service and `export` all show the `Trade` that is made here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dlasplit.goal import Goal
from dlasplit.results import Result, Trade
from dlasplit.selection.baselines import baseline_name
from dlasplit.selection.result import result_of
from dlasplit.selection.under_load import gains_nothing, rank_under_load, rewritten_for_gpu
from dlasplit.study.settings import Settings
from dlasplit.study.trials import TrialView

_LEAST_SHARE = 0.1
"""A time counts, whether it is freed or saved, from this share of the GPU-only engine's latency."""

# A price is the milliseconds of latency that a split adds for each one of GPU time that it frees.
_HIGHEST_PRICE = 5
_NEGLIGIBLE_PRICE = 0.1

_MOST_NAMED = 3


@dataclass(frozen=True)
class _Comparison:
    """A plan beside the GPU-only engine."""

    plan: Result
    gpu_only: Result

    @property
    def freed_ms(self) -> float:
        """The GPU time that the plan frees or, if that is unknown, the most that it could free."""
        return self.gpu_only.latency_ms - (self.plan.gpu_ms or 0)

    @property
    def price(self) -> float:
        """The price of a plan that frees some time. All negligible prices are equal."""
        added_ms = self.plan.latency_ms - self.gpu_only.latency_ms
        return max(added_ms / self.freed_ms, _NEGLIGIBLE_PRICE)

    @property
    def is_good(self) -> bool:
        least_ms = _LEAST_SHARE * self.gpu_only.latency_ms
        is_good = self.freed_ms >= least_ms and self.price <= _HIGHEST_PRICE
        ours, theirs = self.plan.under_load, self.gpu_only.under_load
        if ours and theirs and ours.beside_kept is not None:
            is_no_slower = ours.latency_p99_ms <= theirs.latency_p99_ms
            is_good = (is_good or is_no_slower) and not gains_nothing(ours, theirs)
        return is_good and self.plan.dla_subgraphs > 0

    def beats(self, other: "_Comparison") -> bool:
        """Tell whether this is a good trade, and clearly a better one than the other."""
        if not self.is_good or not other.is_good:
            return self.is_good
        if min(self.freed_ms, other.freed_ms) <= 0:  # it is good only by its run under load
            return False
        least_ms = _LEAST_SHARE * self.gpu_only.latency_ms
        if self.freed_ms >= other.freed_ms + least_ms:
            return self.price <= other.price
        frees_as_much = self.freed_ms > other.freed_ms - least_ms
        is_quicker = self.plan.latency_ms <= other.plan.latency_ms - least_ms
        return frees_as_much and is_quicker and self.price <= other.price / 2

    def __str__(self) -> str:
        plan, gpu_only = self.plan, self.gpu_only
        if plan.gpu_ms is None:
            gain = "frees an unknown amount of GPU time"
        else:
            part = f"{abs(self.freed_ms):.3f} ms ({abs(self.freed_ms) / gpu_only.latency_ms:.0%})"
            is_freed = self.freed_ms >= 0
            gain = f"frees {part} of GPU time" if is_freed else f"takes {part} more GPU time"
        cost = f"{plan.latency_ms / gpu_only.latency_ms:.2f}x the latency"
        if plan.under_load and gpu_only.under_load:
            loaded = plan.under_load.latency_p99_ms / gpu_only.under_load.latency_p99_ms
            cost += f" alone and {loaded:.2f}x the p99 under load"
        if plan.ends_ms:
            whole = (plan.latency_ms + plan.ends_ms) / gpu_only.latency_ms
            cost += f", or {whole:.2f}x with its ends"
        return f"{gain}, at {cost}"


def baseline_trials(trials: Sequence[TrialView], judged: int | None) -> dict[str, TrialView]:
    """Return the measured engines that the trial numbered `judged` stands beside, by name."""
    named = {
        baseline_name(trial.baseline): trial for trial in trials if trial.baseline and trial.figures
    }
    if (rewritten := rewritten_for_gpu(trials)) and rewritten.number != judged:
        named["gpu-rewritten"] = rewritten
    return named


def trade_of(
    trial: TrialView, trials: Sequence[TrialView], goal: Goal, settings: Settings
) -> Trade | None:
    """Judge a measured trial against the fastest GPU-only engine, or return `None` without one."""
    gpu_only = {
        name: result_of(other, settings)
        for name, other in baseline_trials(trials, trial.number).items()
        if not other.baseline or other.baseline.device == "gpu"
    }
    if not gpu_only:
        return None
    name = _fastest_accurate(gpu_only, goal)
    own = _Comparison(result_of(trial, settings), gpu_only[name])
    rivals = [result_of(rival, settings) for rival in _rivals(trial, trials, goal)]
    better = _better_trades(own, [_Comparison(rival, own.gpu_only) for rival in rivals])
    is_bad_split = own.plan.dla_subgraphs > 0 and not own.is_good
    return Trade(
        baseline=name,
        slowdown=own.plan.latency_ms / own.gpu_only.latency_ms,
        gpu_freed_ms=None if own.plan.gpu_ms is None else own.freed_ms,
        good=own.is_good,
        better=tuple(other.plan for other in better),
        stay_on_gpu=is_bad_split and not better,
        message=_message(name, own, better, goal) + _quicker_with_ends(own.plan, rivals),
    )


def _fastest_accurate(gpu_only: Mapping[str, Result], goal: Goal) -> str:
    """Return the name of the fastest engine. One within the limits on accuracy is preferred."""

    def order(result: Result) -> tuple[bool, float]:
        errors = (result.drift, goal.max_drift), (result.metric_drop, goal.max_metric_drop)
        is_wrong = any(error and most is not None and error > most for error, most in errors)
        return is_wrong, result.latency_ms

    return min(gpu_only, key=lambda name: order(gpu_only[name]))


def _rivals(trial: TrialView, trials: Sequence[TrialView], goal: Goal) -> list[TrialView]:
    """Return the splits that a user could take in place of a trial.

    They need not keep the least DLA share, since staying on the GPU does not keep it either. If
    the trial has run under the user's load, they must have done so too.
    """
    return [
        rival
        for rival in rank_under_load(trials, replace(goal, min_dla_share=0))
        if rival.number != trial.number
        and (rival.figures and rival.figures.dla_subgraphs and rival.figures.gpu_ms is not None)
        and (rival.under_load or not trial.under_load)
    ]


def _better_trades(own: _Comparison, rivals: Sequence[_Comparison]) -> list[_Comparison]:
    """Return the few best of the rivals that beat a plan, the lowest price first.

    A rival is left out unless it frees clearly more than each one before it.
    """

    def order(rival: _Comparison) -> tuple[bool, float, float]:
        frees_none = rival.freed_ms <= 0
        return frees_none, 0 if frees_none else rival.price, -rival.freed_ms

    least_ms = _LEAST_SHARE * own.gpu_only.latency_ms
    better: list[_Comparison] = []
    for rival in sorted((rival for rival in rivals if rival.beats(own)), key=order):
        if not better or rival.freed_ms >= better[-1].freed_ms + least_ms:
            better.append(rival)
    return better[:_MOST_NAMED]


def _quicker_with_ends(plan: Result, rivals: Sequence[Result]) -> str:
    """Name a plan that is clearly quicker once the time of the ends is counted."""

    def whole_ms(result: Result) -> float:
        return result.latency_ms + (result.ends_ms or 0)

    quickest = min((rival for rival in rivals if rival.ends_ms), key=whole_ms, default=plan)
    if whole_ms(quickest) > (1 - _LEAST_SHARE) * whole_ms(plan):
        return ""
    return (
        f" With the ends, trial {quickest.trial} takes {whole_ms(quickest):.3f} ms in place of "
        f"{whole_ms(plan):.3f}. To take it, give `--trial {quickest.trial}` to export."
    )


def _message(baseline: str, own: _Comparison, better: Sequence[_Comparison], goal: Goal) -> str:
    if own.plan.trial == own.gpu_only.trial:
        sentences = [f"It is {baseline} itself, so it frees no GPU time."]
    else:
        sentences = [f"Against {baseline} it {own}."]
    if own.plan.dla_subgraphs and not own.is_good:
        advice = ", and no measured plan is a good one: stay on the GPU"
        sentences.append(f"That is a bad trade{'' if better or goal.is_dla_only else advice}.")
    for rival in better:
        plan = rival.plan
        is_short = plan.dla_share < (goal.min_dla_share or 0)
        share = f", with only {plan.dla_share:.0%} on the DLA" if is_short else ""
        sentences.append(f"Trial {plan.trial} is a better trade: it {rival}{share}.")
    if better:
        first = better[0].plan.trial
        which = "it" if len(better) == 1 else f"trial {first}"
        sentences.append(f"To take {which}, give `--trial {first}` to export.")
    return " ".join(sentences)
