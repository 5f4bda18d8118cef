"""What the view of a study shows of its results."""

from dataclasses import dataclass
from typing import Literal

from dlasplit.explain import wording
from dlasplit.explain.study_notes import BEST_ROW, LoadTable, load_table, study_notes, summary_rows
from dlasplit.figures import FIGURES, OBJECTIVES, Figure, Unit
from dlasplit.goal import Goal, broken_limits, objective_ms
from dlasplit.results import Summary
from dlasplit.selection.baselines import baseline_name
from dlasplit.selection.no_plan import eased_limits
from dlasplit.selection.snapshot import Snapshot
from dlasplit.selection.under_load import misses_deadline
from dlasplit.service.page.chart import Chart, Point, progress_chart
from dlasplit.study.trials import TrialView

_FORMATS = {Unit.MILLISECONDS: "{:.3f}\N{NO-BREAK SPACE}ms", Unit.SHARE: "{:.1%}", Unit.COUNT: "{}"}


@dataclass(frozen=True, kw_only=True)
class PlanRow:
    """The best or closest plan, or a baseline."""

    name: str
    trial: int
    is_best: bool
    is_timing_only: bool

    cells: list[str]
    """The value of each figure, starting with the one that the goal minimizes."""

    ratio: float | None
    """That first value, divided by the first row's."""

    misses: list[str]


@dataclass(frozen=True, kw_only=True)
class Offer:
    """A plan that a study can give although none keeps its limits."""

    trial: int
    is_closest: bool
    figure: str
    misses: list[str]


@dataclass(frozen=True, kw_only=True)
class Findings:
    """A study's results, ready for templates/findings.html."""

    summary: Summary
    source: str
    heads: list[str]
    rows: list[PlanRow]
    loads: LoadTable | None
    offers: list[Offer]
    notes: list[str]
    chart: Chart | None


def findings_of(study: Snapshot, goal: Goal | None = None) -> Findings:
    """Return what a study has found under its own goal, or under another."""
    summary = study.summary(goal)
    columns = _columns(summary)
    finished = (trial for trial in study.trials if trial.record)
    return Findings(
        summary=summary,
        source=wording.source(summary),
        heads=[wording.heading(figure.name) for figure in columns],
        rows=_rows(study, summary, columns),
        loads=load_table(summary),
        offers=_offers(study, summary),
        notes=list(study_notes(summary)),
        chart=progress_chart([_point(trial, summary) for trial in finished]),
    )


def _columns(summary: Summary) -> list[Figure]:
    """Return the figure that the goal minimizes, and then each other one that was measured.

    The number of GPU layers is shown only where the goal limits it.
    """
    objective, results = OBJECTIVES[summary.goal.time], summary_rows(summary).values()
    hidden = FIGURES["gpu_layers"] if summary.goal.max_gpu_layers is None else None
    return [objective] + [
        figure
        for figure in FIGURES.values()
        if figure not in (objective, hidden)
        and any(getattr(one, figure.name) is not None for one in results)
    ]


def _rows(study: Snapshot, summary: Summary, columns: list[Figure]) -> list[PlanRow]:
    trials, results = {trial.number: trial for trial in study.trials}, summary_rows(summary)
    values = [getattr(result, columns[0].name) for result in results.values()]
    return [
        PlanRow(
            name=name,
            trial=result.trial,
            is_best=name == BEST_ROW,
            is_timing_only=result.timing_only,
            cells=[_shown(figure, getattr(result, figure.name)) for figure in columns],
            ratio=value / values[0] if value is not None and values[0] else None,
            misses=_misses(trials[result.trial], summary.goal),
        )
        for (name, result), value in zip(results.items(), values, strict=True)
    ]


def _offers(study: Snapshot, summary: Summary) -> list[Offer]:
    """Return the closest plan, and each plan that would win if one limit were eased."""
    if not summary.closest:
        return []
    goal, closest = summary.goal, study.measured_trial(summary.closest.trial)
    trials = [closest, *(eased.trial for eased in eased_limits(study.trials, goal))]
    return [
        Offer(
            trial=trial.number,
            is_closest=trial.number == closest.number,
            figure=_objective(trial, goal),
            misses=_misses(trial, goal),
        )
        for trial in {trial.number: trial for trial in trials}.values()
    ]


def _point(trial: TrialView, summary: Summary) -> Point:
    goal, is_best = summary.goal, bool(summary.best and summary.best.trial == trial.number)
    kind: Literal["kept", "outside", "failed"]
    if trial.figures:
        misses = _misses(trial, goal)
        kind, facts = "outside" if misses else "kept", [_objective(trial, goal), *misses]
    else:
        kind, facts = "failed", ["it failed"]
    name = f" ({baseline_name(trial.baseline)})" if trial.baseline else ""
    return Point(
        trial=trial.number,
        value=objective_ms(goal, trial.figures) if trial.figures else None,
        kind=kind,
        is_baseline=bool(trial.baseline),
        is_best=is_best,
        title=f"Trial {trial.number}{name}: {'; '.join(facts)}",
    )


def _objective(trial: TrialView, goal: Goal) -> str:
    figure = OBJECTIVES[goal.time]
    return f"{figure.label} {_shown(figure, getattr(trial.figures, figure.name))}"


def _misses(trial: TrialView, goal: Goal) -> list[str]:
    """Name each limit that a measured trial does not keep, with the trial's own value."""
    assert trial.figures
    misses = [
        f"misses the limit on {limit.figure.label} "
        f"({_shown(limit.figure, trial.figures.value_of(limit.figure))})"
        for limit in broken_limits(goal, trial.figures)
    ]
    if misses_deadline(trial, goal):
        misses.append("is too slow under the load")
    if trial.broken_pins:
        misses.append("breaks a rule of the space file")
    return misses


def _shown(figure: Figure, value: float | None) -> str:
    return wording.known(value, _FORMATS.get(figure.unit, "{:.4f}"))
