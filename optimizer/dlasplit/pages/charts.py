"""The two SVG charts of a study's trials."""

import io
import itertools
import math
import statistics
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlasplit.figures import FIGURES, OBJECTIVES
from dlasplit.goal import Goal, objective_ms
from dlasplit.selection.baselines import baseline_name
from dlasplit.selection.under_load import rank_under_load
from dlasplit.study.trials import TrialView

_KEPT, _OUTSIDE, _BEST, _FAILED = "#2f6fb3", "#9aa3ad", "#c2410c", "#b91c1c"


def trade_off(trials: Sequence[TrialView], goal: Goal) -> str:
    """Return a chart of each trial's latency against its GPU time."""
    axes = _axes(f"{FIGURES['gpu_ms'].label} (ms)", f"{FIGURES['latency_ms'].label} (ms)")
    points = {
        trial.number: (trial.figures.or_latency(trial.figures.gpu_ms), trial.figures.latency_ms)
        for trial in trials
        if trial.figures
    }
    points = _scatter(axes, points, trials, goal)
    xs = [x for x, _ in points.values()]
    middle = (min(xs) + max(xs)) / 2
    for trial in trials:
        if trial.baseline and trial.figures:
            direction = 1 if points[trial.number][0] < middle else -1
            axes.annotate(
                baseline_name(trial.baseline),
                points[trial.number],
                (7 * direction, -3),
                textcoords="offset points",
                horizontalalignment="left" if direction > 0 else "right",
                fontsize=8,
            )
    if goal.max_latency_ms and goal.max_latency_ms < axes.get_ylim()[1]:
        axes.axhline(goal.max_latency_ms, color=_OUTSIDE, linestyle="--", label="limit")
    if goal.max_gpu_time_ms:
        axes.axvline(goal.max_gpu_time_ms, color=_OUTSIDE, linestyle="--", label="limit")
    return _svg(axes)


def progress(trials: Sequence[TrialView], goal: Goal) -> str:
    """Return a chart of each trial's objective, and of the best so far within the limits."""
    axes = _axes("trial", f"{OBJECTIVES[goal.minimize].label} (ms)")
    values = {trial.number: objective_ms(goal, trial.figures) for trial in trials if trial.figures}
    kept = {trial.number for trial in rank_under_load(trials, goal)}
    lowest = itertools.accumulate((ms if n in kept else math.inf for n, ms in values.items()), min)
    axes.step(list(values), list(lowest), where="post", color=_BEST, label="best so far", zorder=1)
    _scatter(axes, {number: (number, ms) for number, ms in values.items()}, trials, goal)
    if failed := [trial.number for trial in trials if trial.failure]:
        floor = axes.get_xaxis_transform()
        axes.plot(failed, [0.03] * len(failed), "x", color=_FAILED, transform=floor, label="failed")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _svg(axes)


def _axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((5.6, 3.7), layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebee")
    axes.set_axisbelow(True)
    axes.margins(0.08)
    return axes


def _scatter(
    axes: Axes, points: dict[int, tuple[float, float]], trials: Sequence[TrialView], goal: Goal
) -> dict[int, tuple[float, float]]:
    """Draw each trial's point, and return the points as they were drawn.

    A point far above the rest, such as FP16 on Orin's DLA, is drawn at the top with its value.
    """
    order = [trial.number for trial in rank_under_load(trials, goal)]
    heights = [y for _, y in points.values()]
    usual = max([statistics.median_low(heights), *(points[number][1] for number in order[:1])])
    low, high = min(heights), max(y for y in heights if y <= 3 * usual)
    top = high + 0.15 * (high - low or high or 1)
    drawn = {number: (x, min(y, top)) for number, (x, y) in points.items()}
    for x, y in (point for point in points.values() if point[1] > top):
        axes.annotate(
            f"\u2191 {y:.3g}", (x, top), (0, 6), textcoords="offset points", ha="center", size=8
        )
    for numbers, label, colour, marker, size in (
        (points.keys() - set(order), "outside the limits", _OUTSIDE, "o", 26),
        (order[1:], "within them", _KEPT, "o", 26),
        (order[:1], "best", _BEST, "*", 150),
    ):
        if numbers:
            xs, ys = zip(*(drawn[number] for number in numbers), strict=True)
            axes.scatter(xs, ys, size, colour, marker=marker, label=label)
    margin = 0.1 * (top - low)
    axes.set_ylim(low - margin, min(max(heights), top) + margin)
    return drawn


def _svg(axes: Axes) -> str:
    """Return the chart as an `<svg>` element that is the same for the same data."""
    figure, text = axes.get_figure(root=True), io.StringIO()
    assert figure
    figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize=8, columnspacing=1)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": axes.get_xlabel()}):
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=no_metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
