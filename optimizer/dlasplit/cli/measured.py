"""Printing a plan that `measure` has built, beside the best plan that the study had before."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from rich.console import Console

from dlasplit.changes import beyond_placement
from dlasplit.cli.table import results_table
from dlasplit.cli.terminal import plain
from dlasplit.explain import wording
from dlasplit.explain.study_notes import TIMING_ONLY
from dlasplit.results import Result, Summary
from dlasplit_spaces.text import count, first_few

_MOST_RUNS = 12


class Measured(NamedTuple):
    """A user's plan, with the study's summaries from before and after it was built."""

    result: Result
    before: Summary
    after: Summary

    missed: Sequence[str]
    """A phrase for each limit of the study that the plan misses."""


def print_measured(screen: Console, measured: Measured) -> None:
    yours, before, after, missed = measured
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
    for name, result in rows.items():
        if load := result.under_load:
            screen.print(f"Under the load, {name} has a p99 of {load.latency_p99_ms:.3f} ms.")
    if is_best:
        screen.print("Yours is the best plan of the study.")
    elif missed:
        screen.print(plain(f"Yours misses {', and '.join(missed)}."))
    for line in _differences(yours, other) if other else ():
        screen.print(plain(line))
    if yours.trial >= sum(vars(before.trials).values()):
        screen.print("`dlasplit resume`, with more --trials if need be, learns from this trial.")


def _differences(yours: Result, other: Result) -> Iterator[str]:
    times = {
        "latency": (yours.latency_ms, other.latency_ms),
        "GPU time": (yours.gpu_ms, other.gpu_ms),
    }
    ratios = (f"{own / its:.2f}x the {name}" for name, (own, its) in times.items() if own and its)
    yield f"Against trial {other.trial}, yours takes {' and '.join(ratios)}."
    if (yours.rewrites, yours.options) != (other.rewrites, other.options):
        for name, one in ("yours", yours), (f"trial {other.trial}", other):
            changes = beyond_placement(one.rewrites, one.options, has_dla=bool(one.dla_subgraphs))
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
        yield f"{layers} ran differently:"
        yield f"  {'yours':8}  trial {other.trial}"
    for (own, there), names in runs[:_MOST_RUNS]:
        span = f"{names[0]} to {names[-1]} ({len(names)} layers)" if names[1:] else names[0]
        yield f"  {own}  {there}  {span}"
    if own_only := [layer.name for layer in yours.layers if layer.name not in theirs]:
        yield f"The rewrites differ, so only yours has {first_few(own_only)}."
    if runs[_MOST_RUNS:]:
        yield "  `dlasplit plan --trial N` writes each in full."
