"""Telling how a search goes, through `logging`."""

import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from dlasplit.changes import changes_in
from dlasplit.goal import Goal, constraint_violations
from dlasplit.selection.baselines import baseline_name
from dlasplit.selection.under_load import rank_under_load
from dlasplit.study.settings import Settings
from dlasplit.study.trials import TrialView
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_spaces.text import count
from dlasplit_workers.board import UnderLoad

_log = logging.getLogger(__name__)

_LIMITS = {
    "dla_share": "too little on the DLA",
    "latency_ms": "too slow",
    "gpu_ms": "too much GPU time",
    "dla_subgraphs": "too many subgraphs",
    "drift": "too much drift",
    "metric_drop": "too low on the metric",
}
_RECENT = 5  # builds get quicker as the timing cache fills


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Rides on a log record as its attribute `progress`."""

    finished: int
    total: int | None
    left_s: float | None
    """Until the budget is used up. A sampler may stop sooner."""

    def __str__(self) -> str:
        if self.total:
            return f"{self.finished} of {count(self.total, 'trial')} done"
        return f"{count(self.finished, 'trial')} done"


def progress(
    trials: Sequence[TrialView], settings: Settings, spent_s: float, boards: int
) -> Progress:
    budget = settings.budget
    seconds = [one.record.seconds for one in trials if one.record]
    bounds = [budget.time_s - spent_s] if budget.time_s else []
    if budget.trials and seconds:
        by_builds = statistics.median(seconds[-_RECENT:])
        driver_alone = (spent_s - sum(seconds) / boards) / len(seconds) * boards
        rounds = math.ceil((budget.trials - len(seconds)) / boards)
        bounds.append(rounds * (by_builds + max(0, driver_alone)))
    left_s = max(0, min(bounds)) if bounds else None
    return Progress(finished=len(seconds), total=budget.trials, left_s=left_s)


def report_trial(
    trial: TrialView,
    trials: Sequence[TrialView],
    goal: Goal,
    space: SearchSpace,
    simulated: bool,
    now: Progress,
) -> None:
    title = f"Trial {trial.number}"
    if trial.baseline:
        title += f" ({baseline_name(trial.baseline)})"
    elif changes := changes_in(trial.plan.rewrites, trial.plan.options, space.options):
        title += f" ({'; '.join(changes)})"
    order = [one.number for one in rank_under_load(trials, goal)]
    if figures := trial.figures:
        parts = [f"{'simulated ' * simulated}{figures.latency_ms:.3f} ms"]
        if said := trial.prediction:
            parts[0] += f" (predicted {said.latency_ms:.3f} ± {said.doubt_ms:.3f})"
        if figures.dla_subgraphs:
            parts += [f"GPU {figures.gpu_ms:.3f} ms"] if figures.gpu_ms is not None else []
            parts += [f"DLA {figures.dla_share:.0%} in {count(figures.dla_subgraphs, 'subgraph')}"]
        parts += [f"drift {figures.drift:.3g}"] if figures.drift is not None else []
        broken = [
            _LIMITS[name] for name, over in constraint_violations(goal, figures).items() if over > 0
        ]
        parts += [*broken, *["breaks a pin"] * bool(trial.broken_pins)]
        parts += ["best so far"] * (order[:1] == [trial.number])
        text = ", ".join(parts)
    else:
        assert trial.failure
        text = f"{'simulated, ' * simulated}{trial.failure.kind}: {trial.failure.message}"
    _log.info("%s: %s", title, text, extra={"progress": now})


def report_load(trial: TrialView, load: UnderLoad, settings: Settings) -> None:
    text = f"p99 {'simulated ' * settings.probe.identity.simulated}{load.latency_p99_ms:.3f} ms"
    if settings.beside and load.beside_kept is not None:
        text += f", and {settings.beside.name} keeps {load.beside_kept:.0%} of its throughput"
    _log.info("Trial %d under load: %s", trial.number, text)
