"""The HTML page of a scenario's study, which `report` writes."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dlasplit.deployment.runs import Run, result_of
from dlasplit.deployment.snapshot import ScenarioSnapshot
from dlasplit.disk import AnyPath
from dlasplit.explain import deployment_tables as tables
from dlasplit.pages.page import write_page
from dlasplit.results import Summary

_FRAMES_OF_SLOWEST = 2


class Bar(NamedTuple):
    """One stretch of one frame on a device's timeline. Its start and length are percentages."""

    device: str
    model: str
    start: float
    length: float
    hint: str


class DeviceTimeline(NamedTuple):
    """What the GPU and the DLA's cores did during the first frames of a joint run."""

    title: str
    span_ms: float
    bars: list[Bar]


def write_scenario_study(path: Path, folder: AnyPath) -> Summary:
    """Write a page with the best deployment beside the baselines, and return the summary."""
    study = ScenarioSnapshot.of(folder)
    scenario, summary = study.scenario, study.summary()
    shown = tables.shown_deployments(summary)
    span_ms = max(
        (_span_ms(study.all_runs[one.trial]) for one in list(shown.values())[:1]), default=0
    )
    measured = {str(run.number): result_of(scenario, run) for run in study.runs if run.figures}
    every_run = tables.totals_table(measured)
    write_page(
        path,
        "deployment.html",
        scenario=scenario,
        summary=summary,
        totals=tables.totals_table(shown),
        notes=list(tables.deployment_notes(summary)),
        devices=["GPU", *(f"DLA {core}" for core in range(scenario.probe.dla_cores))],
        sections=[
            (
                tables.engines_table(one),
                DeviceTimeline(name, span_ms, list(_bars(study.all_runs[one.trial], span_ms))),
            )
            for name, one in shown.items()
        ],
        every_run=tables.TextTable(every_run.heads[1:], [row[1:] for row in every_run.rows]),
    )
    return summary


def _span_ms(run: Run) -> float:
    """Return a time in which every engine finishes a few frames."""
    firsts = (figures.frames[:_FRAMES_OF_SLOWEST] for _, figures in run.engines())
    return max((finish for frames in firsts for _, finish in frames), default=1) * 1.05


def _bars(run: Run, span_ms: float) -> Iterator[Bar]:
    """Yield each frame's stretches, drawn out evenly over the time from its arrival to its finish.

    A board tells only when a frame finishes, so where within it the waits lie is not known.
    """
    for (engine, core, _), figures in run.engines():
        for arrival_ms, finish_ms in figures.frames:
            at_ms, scale = arrival_ms, (finish_ms - arrival_ms) / engine.latency_ms
            hint = f"A frame of {engine.model}, from {arrival_ms:.2f} to {finish_ms:.2f} ms"
            for on_dla, ms in engine.stretches:
                if at_ms < span_ms:
                    length = 100 * min(ms, span_ms - at_ms) / span_ms
                    yield Bar(
                        f"DLA {core}" if on_dla else "GPU",
                        engine.model,
                        100 * at_ms / span_ms,
                        length,
                        hint,
                    )
                at_ms += ms * scale
