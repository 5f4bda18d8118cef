"""The tables and notes about a search for a deployment, which the terminal and the page share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dlasplit.explain.study_notes import TIMING_ONLY
from dlasplit.results import Deployment, EngineResult, Summary
from dlasplit_spaces.text import count

_NEEDLESS = {"copies": "1", "batch": "1", "drift": "-", "deadline": "-", "in time": "yes"}
"""A column of the table of engines is left out if all of its cells are this."""


class TextTable(NamedTuple):
    """A table whose first column names the rows, and whose other columns are figures."""

    heads: Sequence[str]
    rows: Sequence[Sequence[str]]


def shown_deployments(summary: Summary) -> Mapping[str, Deployment]:
    """Return the best deployment, or else the closest, and then the baselines."""
    own = {"best": summary.deployment, "closest": summary.closest_deployment}
    return {name: one for name, one in own.items() if one} | dict(summary.deployment_baselines)


def totals_table(deployments: Mapping[str, Deployment]) -> TextTable:
    """Return the figures of whole deployments. Those of power are left out if none has them."""
    heads = ["deployment", "run", "GPU busy", "images/s", "watts", "above idle", "J/frame", "late"]
    rows = [
        [
            name,
            str(one.trial),
            f"{one.gpu_busy:.1%}",
            f"{one.throughput_fps:,.1f}",
            *(_known(watts, ".2f") for watts in (one.watts, one.watts_above_idle)),
            _known(one.joules_per_frame, ".3g"),
            ", ".join(dict.fromkeys(e.model for e in one.engines if not e.meets_deadline))
            or "none",
        ]
        for name, one in deployments.items()
    ]
    if not any(one.watts for one in deployments.values()):
        heads, *rows = ([*row[:4], row[-1]] for row in (heads, *rows))
    return TextTable(heads, rows)


def engines_table(deployment: Deployment) -> TextTable:
    """Return the figures of each engine, without the columns that would say nothing."""
    rows = [
        {
            "model": engine.model + "*" * engine.timing_only,
            "trial": "bundle" if engine.trial is None else str(engine.trial),
            "device": device_of(engine),
            "copies": str(engine.copies),
            "batch": str(engine.batch),
            "DLA share": f"{engine.dla_share:.1%}",
            "drift": _known(engine.drift, ".2g", "-"),
            "frames/s": f"{engine.fps:,.1f}",
            "p99 ms": f"{engine.latency_p99_ms:.2f}",
            "deadline": _known(engine.deadline_ms, ".2f", "-"),
            "in time": "yes" if engine.meets_deadline else "no",
        }
        for engine in deployment.engines
    ]
    heads = [head for head in rows[0] if any(row[head] != _NEEDLESS.get(head) for row in rows)]
    return TextTable(heads, [[row[head] for head in heads] for row in rows])


def device_of(engine: EngineResult) -> str:
    return "GPU" if engine.dla_core is None else f"DLA {engine.dla_core}"


def deployment_notes(summary: Summary) -> Iterator[str]:
    """Yield the verdict, what the search has spent, and why it ended."""
    if any(e.timing_only for one in shown_deployments(summary).values() for e in one.engines):
        yield TIMING_ONLY
    if summary.deployment_verdict:
        yield summary.deployment_verdict
    runs = count(summary.trials.complete + summary.trials.failed, "joint run")
    yield f"{count(sum(summary.builds.values()), 'build')} and {runs} so far."
    if summary.ended:
        yield summary.ended.message
    elif summary.waiting:
        yield summary.waiting


def _known(value: float | None, form: str, otherwise: str = "unknown") -> str:
    return otherwise if value is None else format(value, form)
