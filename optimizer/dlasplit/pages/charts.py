"""The contents of the two charts of a study's trials, which `chart.js` draws."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from dlasplit.explain import wording
from dlasplit.figures import FIGURES, OBJECTIVES, Figures
from dlasplit.goal import Goal, objective_ms
from dlasplit.pages.missed_limits import missed_limits
from dlasplit.selection.baselines import baseline_name
from dlasplit.selection.under_load import rank_under_load
from dlasplit.study.trials import TrialView

_State = Literal["best", "kept", "outside", "failed"]

_FAR_ABOVE = 3
"""A value is off the chart if it is this many times both the median and the best plan's."""


@dataclass(frozen=True)
class Point:
    """A trial on a chart. One that failed has no `y`."""

    trial: int
    x: float
    y: float | None
    state: _State
    label: str
    about: str


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A scatter chart. Its points are in the order in which they get room for their labels."""

    x_label: str
    y_label: str
    points: list[Point]

    ceiling: float
    """The highest value on the axis. A point above it, such as FP16 on Orin's DLA, is an arrow."""

    x_limit: float | None = None
    y_limit: float | None = None

    is_by_trial: bool = False
    best_so_far: list[tuple[int, float]] = field(default_factory=list)


def trade_off(trials: Sequence[TrialView], goal: Goal) -> Chart:
    """Return a chart of each trial's latency against its GPU time."""
    points = _measured(trials, goal, lambda _, f: (f.or_latency(f.gpu_ms), f.latency_ms))
    return Chart(
        x_label=f"{FIGURES['gpu_ms'].label} (ms)",
        y_label=f"{FIGURES['latency_ms'].label} (ms)",
        points=points,
        ceiling=_ceiling(points),
        x_limit=goal.max_gpu_time_ms,
        y_limit=goal.max_latency_ms,
    )


def progress(trials: Sequence[TrialView], goal: Goal) -> Chart:
    """Return a chart of each trial's objective, and of the best so far within the limits."""
    points = _measured(trials, goal, lambda number, figures: (number, objective_ms(goal, figures)))
    kept = {p.trial: p.y for p in points if p.state != "outside" and p.y is not None}
    failed = [_failed(trial) for trial in trials if trial.failure]
    return Chart(
        x_label="trial",
        y_label=f"{OBJECTIVES[goal.time].label} (ms)",
        points=points + failed,
        ceiling=_ceiling(points),
        is_by_trial=True,
        best_so_far=[
            (trial.number, min(so_far))
            for trial in trials
            if (so_far := [ms for number, ms in kept.items() if number <= trial.number])
        ],
    )


def _measured(
    trials: Sequence[TrialView], goal: Goal, place: Callable[[int, Figures], tuple[float, float]]
) -> list[Point]:
    """Return the point of each measured trial: the best first, and then the baselines."""
    order = [trial.number for trial in rank_under_load(trials, goal)]
    points = []
    for trial in sorted(trials, key=lambda t: (t.number not in order[:1], not t.baseline)):
        if not (figures := trial.figures):
            continue
        is_best, is_kept = trial.number in order[:1], trial.number in order
        lines = [
            _title(trial) + (", the best" if is_best else ""),
            f"latency {wording.ms(figures.latency_ms)}, GPU time {wording.ms(figures.gpu_ms)}",
            f"transfers {wording.ms(figures.transfer_ms)}, DLA share {figures.dla_share:.1%}",
            *(f"It misses {limit}." for limit in missed_limits(trial, goal).values()),
        ]
        x, y = place(trial.number, figures)
        state: _State = "best" if is_best else "kept" if is_kept else "outside"
        points.append(Point(trial.number, x, y, state, trial_label(trial), "\n".join(lines)))
    return points


def _failed(trial: TrialView) -> Point:
    assert trial.failure
    about = f"{_title(trial)}\n{trial.failure.kind}: {wording.fitted(trial.failure.message, 200)}"
    return Point(trial.number, trial.number, None, "failed", trial_label(trial), about)


def trial_label(trial: TrialView) -> str:
    """Return a trial's number, with its name if it is a baseline."""
    return f"{trial.number} {baseline_name(trial.baseline) if trial.baseline else ''}".rstrip()


def _title(trial: TrialView) -> str:
    return f"Trial {trial_label(trial).replace(' ', ', ')}"


def _ceiling(points: Sequence[Point]) -> float:
    heights = [point.y for point in points if point.y is not None]
    best = [point.y or 0 for point in points if point.state == "best"]
    usual = max([statistics.median_low(heights), *best])
    return max(y for y in heights if y <= _FAR_ABOVE * usual or not usual)
