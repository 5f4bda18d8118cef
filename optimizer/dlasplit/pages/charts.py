"""A study's trials as two charts, in SVG."""

import io
import itertools
import math
import statistics
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlasplit.goal import Goal, objective_ms
from dlasplit.selection.baselines import baseline_name
from dlasplit.selection.under_load import rank_under_load
from dlasplit.study.trials import TrialView

_KEPT, _OUTSIDE, _BEST, _FAILED = "#2f6fb3", "#9aa3ad", "#c2410c", "#b91c1c"
_OBJECTIVES = {"latency": "latency", "transfer": "transfer time", "gpu-time": "GPU time"}


def trade_off(trials: Sequence[TrialView], goal: Goal) -> str:
    """Latency against GPU time."""
    axes = _axes("GPU time (ms)", "latency (ms)")
    points = {
        one.number: (one.figures.or_latency(one.figures.gpu_ms), one.figures.latency_ms)
        for one in trials
        if one.figures
    }
    points = _scatter(axes, points, trials, goal)
    middle = sum(extreme(x for x, _ in points.values()) for extreme in (min, max)) / 2
    for one in trials:
        if one.baseline and one.figures:
            side = 1 if points[one.number][0] < middle else -1
            axes.annotate(
                baseline_name(one.baseline),
                points[one.number],
                (7 * side, -3),
                textcoords="offset points",
                horizontalalignment="left" if side > 0 else "right",
                fontsize=8,
            )
    if goal.max_latency_ms and goal.max_latency_ms < axes.get_ylim()[1]:
        axes.axhline(goal.max_latency_ms, color=_OUTSIDE, linestyle="--", label="limit")
    if goal.max_gpu_time_ms:
        axes.axvline(goal.max_gpu_time_ms, color=_OUTSIDE, linestyle="--", label="limit")
    return _svg(axes)


def progress(trials: Sequence[TrialView], goal: Goal) -> str:
    """Each trial's objective, and the best so far that keeps the limits."""
    axes = _axes("trial", f"{_OBJECTIVES[goal.minimize]} (ms)")
    values = {one.number: objective_ms(goal, one.figures) for one in trials if one.figures}
    kept = {one.number for one in rank_under_load(trials, goal)}
    lowest = itertools.accumulate((ms if n in kept else math.inf for n, ms in values.items()), min)
    axes.step(list(values), list(lowest), where="post", color=_BEST, label="best so far", zorder=1)
    _scatter(axes, {number: (number, ms) for number, ms in values.items()}, trials, goal)
    if failed := [one.number for one in trials if one.failure]:
        floor = axes.get_xaxis_transform()
        axes.plot(failed, [0.03] * len(failed), "x", color=_FAILED, transform=floor, label="failed")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return _svg(axes)


def _axes(across: str, up: str) -> Axes:
    axes = Figure((5.6, 3.7), layout="constrained").add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ebee")
    axes.set_axisbelow(True)
    axes.margins(0.08)
    return axes


def _scatter(
    axes: Axes, points: dict[int, tuple[float, float]], trials: Sequence[TrialView], goal: Goal
) -> dict[int, tuple[float, float]]:
    """Gives the points as drawn: one far above the rest, as FP16 on Orin's DLA, is at the top."""
    order = [one.number for one in rank_under_load(trials, goal)]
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
            across, up = zip(*(drawn[number] for number in numbers), strict=True)
            axes.scatter(across, up, size, colour, marker=marker, label=label)
    margin = 0.1 * (top - low)
    axes.set_ylim(low - margin, min(max(heights), top) + margin)
    return drawn


def _svg(axes: Axes) -> str:
    figure, text = axes.get_figure(root=True), io.StringIO()
    assert figure
    figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize=8, columnspacing=1)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": axes.get_xlabel()}):
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=unsigned)
    return text.getvalue()[text.getvalue().index("<svg") :]
