"""Printing a plan that `measure` has built, beside the best plan that the study had before."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from rich.console import Console

from dlasplit.changes import changes_in
from dlasplit.cli.table import results_table
from dlasplit.cli.terminal import plain
from dlasplit.explain import wording
from dlasplit.explain.study_notes import TIMING_ONLY
from dlasplit.results import Result, Summary
from dlasplit_spaces.plan import BuildOptions
from dlasplit_spaces.text import count

_MOST_RUNS = 12


class Measured(NamedTuple):
    """A user's plan, with the study's summaries from before and after it was built."""

    result: Result
    before: Summary
    after: Summary


def print_measured(screen: Console, measured: Measured) -> None:
    yours, before, after = measured
    is_best = bool(after.best and after.best.trial == yours.trial)
    other = before.best if is_best else after.best
    other = None if other and other.trial == yours.trial else other
    rows = {"yours": yours} | ({"earlier best" if is_best else "best": other} if other else {})
    screen.print()
    screen.print(plain(wording.source(after)), style="bold")
    screen.print(f"Goal: {after.goal}")
    screen.print(results_table(rows), soft_wrap=False)
    if any(result.timing_only for result in rows.values()):
        screen.print(TIMING_ONLY)
    if is_best:
        screen.print("Yours is the best plan of the study.")
    for line in _differences(yours, other) if other else ():
        screen.print(plain(line))
    if yours.trial >= sum(vars(before.trials).values()):
        screen.print("`dlasplit resume` searches on with what this trial has shown.")


def _differences(yours: Result, other: Result) -> Iterator[str]:
    times = {
        "latency": (yours.latency_ms, other.latency_ms),
        "GPU time": (yours.gpu_ms, other.gpu_ms),
    }
    ratios = (f"{own / its:.2f}x the {name}" for name, (own, its) in times.items() if own and its)
    yield f"Against trial {other.trial}, yours takes {' and '.join(ratios)}."
    if (yours.rewrites, yours.options) != (other.rewrites, other.options):
        for name, one in ("yours", yours), (f"trial {other.trial}", other):
            changes = changes_in(one.rewrites, one.options, BuildOptions())
            yield f"Beyond placement, {name} has: {'; '.join(changes) or 'nothing'}."
    theirs = {layer.name: f"{layer.device}:{layer.precision}" for layer in other.layers}
    runs = [
        (pair, [layer.name for layer in layers])
        for pair, layers in groupby(
            yours.layers,
            lambda layer: (f"{layer.device}:{layer.precision}", theirs.get(layer.name)),
        )
        if pair[1] not in (None, pair[0])
    ]
    if runs:
        layers = count(sum(len(names) for _, names in runs), "layer")
        yield f"{layers} ran differently, in yours and in that:"
    for (own, there), names in runs[:_MOST_RUNS]:
        span = f"{names[0]} to {names[-1]} ({len(names)} layers)" if names[1:] else names[0]
        yield f"  {own}  {there}  {span}"
    if runs[_MOST_RUNS:]:
        yield "  `dlasplit plan --trial N` writes each in full."
