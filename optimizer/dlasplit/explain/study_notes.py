"""The tables and sentences about a study's results that the terminal and the HTML page share."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from dlasplit.changes import beyond_placement
from dlasplit.goal import Goal
from dlasplit.results import Result, Summary, has_unchecked_int8
from dlasplit.selection.accuracy_notes import unsuitable_drift, validation_sentence
from dlasplit_spaces.text import count, first_few
from dlasplit_workers.board import UnderLoad

TIMING_ONLY = "* Timing only: with placeholder INT8 ranges, its outputs are wrong."

_RATE_KEPT = 0.97
"""A plan counts as keeping up with `--fps` if it reaches this share of that rate."""


class _LoadColumn(NamedTuple):
    """A column of the table of runs under load."""

    field: str
    head: str
    format_spec: str

    def cell(self, load: UnderLoad) -> str:
        value = getattr(load, self.field)
        return "-" if value is None else format(value, self.format_spec)


_LOAD_COLUMNS = (
    _LoadColumn("latency_ms", "median ms", ".3f"),
    _LoadColumn("latency_p99_ms", "p99 ms", ".3f"),
    _LoadColumn("fps", "frames/s", ".1f"),
    _LoadColumn("beside_kept", "other keeps", ".1%"),
    _LoadColumn("both_cores_fps", "2-core images/s", ".0f"),
    _LoadColumn("watts", "alone W", ".1f"),
    _LoadColumn("joules_per_frame", "alone J/frame", ".3g"),
)

BEST_ROW = "best"


def summary_rows(summary: Summary) -> dict[str, Result]:
    """Return the results to tabulate, by row name: the best or closest plan, then the baselines.

    The first of any better trades stands between them, unless it is a baseline.
    """
    better = next(iter(summary.trade.better), None) if summary.trade else None
    rows = {
        BEST_ROW: summary.best,
        "closest": summary.closest,
        "better trade": None if better in summary.baselines.values() else better,
        **summary.baselines,
    }
    return {name: result for name, result in rows.items() if result}


class LoadTable(NamedTuple):
    """The formatted table of runs under load, with a row for each plan."""

    title: str
    heads: list[str]
    rows: dict[str, list[str]]


def load_table(summary: Summary) -> LoadTable | None:
    """Return the table of runs under load, if there are any, without its empty columns."""
    results = summary_rows(summary)
    loads = {name: result.under_load for name, result in results.items() if result.under_load}
    if not loads:
        return None
    columns = [
        column
        for column in _LOAD_COLUMNS
        if any(getattr(load, column.field) is not None for load in loads.values())
    ]
    beside = f" beside {summary.beside}" if summary.beside else ""
    rate = f"at {summary.fps:g} frames/s" if summary.fps else "flat out"
    return LoadTable(
        f"{'Simulated' if summary.simulated else 'Measured'}{beside}, {rate}",
        [column.head for column in columns],
        {name: [column.cell(load) for column in columns] for name, load in loads.items()},
    )


def study_notes(summary: Summary) -> Iterator[str]:
    """Yield the sentences that follow a study's table of results."""
    if any(result.timing_only for result in summary_rows(summary).values()):
        yield TIMING_ONLY
    if best := summary.best:
        yield _node_counts(best)
        yield from _beyond_placement(best, summary.goal)
        yield from _under_load(best, summary)
        if summary.trade:
            yield summary.trade.message
        else:
            yield "No GPU-only engine has been measured, so the gain and the slowdown are unknown."
        yield from _against_baselines(best, summary)
        yield from _metric(best, summary.goal)
        if has_unchecked_int8(best) or (summary.goal.max_drift and best.drift is None):
            why = "the board gave no outputs" if summary.goal.max_drift else "there were no samples"
            yield f"Its accuracy is unchecked: {why}."
        if best.timings == 1 and not best.under_load:
            yield "The best plan is provisional: it has not been timed again yet."
        if best.gpu_ms is None:
            yield "The board gives no profile, so the latency stands in for GPU and transfer time."
    yield from _drift_at_fault(summary)
    for name, why in summary.skipped_baselines.items():
        yield f"The baseline {name} was skipped: {why}."
    yield _progress(summary)


def no_plan_note(summary: Summary) -> str | None:
    """Return the advice for a study with no plan to offer, unless a build may yet give it one."""
    if summary.advice and summary.trials.complete and not summary.trials.running:
        return f"No plan meets the goal. {summary.advice}"
    return None


def _metric(best: Result, goal: Goal) -> Iterator[str]:
    """Give the best plan's metric, and say if its set was too small to settle the limit."""
    found, most = best.validation, goal.max_metric_drop
    if found:
        yield validation_sentence(found)
    if found and found.metric == goal.metric:
        if most is not None and found.drop <= most < found.drop_interval[1]:
            yield f"That keeps the limit of {most:g}, but it would take a larger set to be sure."
    elif best.metric_drop is not None:
        yield f"Its {goal.metric} is {best.metric_drop:.3g} below FP32's."


def _drift_at_fault(summary: Summary) -> Iterator[str]:
    """Name the part of the outputs that breaks the limit on drift, where that matters."""
    most = summary.goal.max_drift or math.inf
    in_fp16, closest = summary.baselines.get("gpu-fp16"), summary.closest
    if in_fp16 and (in_fp16.drift or 0) > most:
        yield unsuitable_drift(in_fp16.drift_part)
    elif closest and closest.drift_part and (closest.drift or 0) > most:
        yield f"The drift of trial {closest.trial} is in the output {closest.drift_part}."


def _node_counts(best: Result) -> str:
    """Say how many of the best plan's nodes have each device and precision."""
    choices = Counter(f"{layer.device} {layer.precision}".upper() for layer in best.layers)
    parts = ", ".join(f"{nodes} {choice}" for choice, nodes in choices.most_common())
    inferred = (
        " (the DLA's are inferred, since the log does not name them)" if best.inferred else ""
    )
    unsplit = "" if best.dla_share or best.dla_subgraphs else " None is on the DLA."
    alone = " No layer and no reformat is on the GPU." if best.gpu_layers == 0 else ""
    return f"The best plan's nodes: {parts}{inferred}.{unsplit}{alone}"


def _beyond_placement(best: Result, goal: Goal) -> Iterator[str]:
    """Describe the best plan's rewrites and engine parameters, and the cost of packing its I/O."""
    if changes := beyond_placement(best.rewrites, best.options, has_dla=bool(best.dla_subgraphs)):
        yield f"Beyond placement: {'; '.join(changes)}."
    if best.ends_ms is not None:
        yield (
            f"Its ends run on the host, and the latency leaves them out. They took "
            f"{best.ends_ms:.3f} ms on the CPU of the machine that searched."
        )
        if best.latency_ms + best.ends_ms > (goal.max_latency_ms or math.inf):
            yield f"With them it would break the limit of {goal.max_latency_ms:g} ms."
    cpu_ms = {"packing its inputs": best.pack_ms, "unpacking its outputs": best.unpack_ms}
    if known := [f"{work} takes {ms:.3f} ms" for work, ms in cpu_ms.items() if ms is not None]:
        yield f"On the CPU, {' and '.join(known)}. The latency leaves that out."
    elif best.options.io:
        yield "The latency leaves out the time to pack that I/O, which this board does not tell."


def _under_load(best: Result, summary: Summary) -> Iterator[str]:
    """Yield what to bear in mind about the best plan's run under the study's load."""
    if not (load := best.under_load):
        if summary.beside or summary.fps:
            yield "The best plan has not run under the load."
        return
    if summary.goal.max_latency_ms:
        yield "The limit on latency is on the p99 under this load."
    if summary.fps and load.fps < _RATE_KEPT * summary.fps:
        yield f"It reaches only {load.fps:.1f} of the {summary.fps:g} frames/s."
    if load.watts is None:
        why = "it is not simulated" if summary.simulated else "no rail can be read"
        yield f"Its power is unknown: {why}."


def _against_baselines(best: Result, summary: Summary) -> Iterator[str]:
    """Say whether a baseline is itself the best plan, and which baselines are ruled out."""
    for name, baseline in summary.baselines.items():
        if baseline.trial == best.trial:
            yield f"No searched plan beats {name}, which TensorRT builds by itself."
    barred = {name: result for name, result in summary.baselines.items() if result.broken_pins}
    if barred:
        pinned = (node for result in barred.values() for node in result.broken_pins)
        nodes = first_few(list(dict.fromkeys(pinned)))
        yield f"Ruled out by the space file's rules for {nodes}: {', '.join(barred)}."


def _progress(summary: Summary) -> str:
    """Say how many trials took how long, how noisy timings are, and why the search ended."""
    trials = summary.trials
    others = {"failed": trials.failed, "running": trials.running, "interrupted": trials.interrupted}
    parts = [f"{count(trials.complete, 'trial')} complete"]
    parts += [f"{number} {state}" for state, number in others.items() if number]
    noise = f" Timing noise is {summary.noise:.1%}." if summary.noise is not None else ""
    ended = (
        summary.ended.message if summary.ended else summary.waiting or "The search has not ended."
    )
    building = f"{summary.build_minutes:,.1f} minutes of building"
    if summary.simulated:
        building += " (simulated: no engine was built)"
    return f"{', '.join(parts)}, in {building}.{noise} {ended}"
