"""The log lines about finished trials, and the estimate of the time that a search has left."""

import logging
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dlasplit.changes import changes_in
from dlasplit.goal import Goal, broken_limits
from dlasplit.selection.accuracy_notes import unsuitable_drift
from dlasplit.selection.baselines import baseline_name
from dlasplit.selection.under_load import rank_under_load
from dlasplit.study.settings import Settings
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_spaces.text import count
from dlasplit_workers.board import UnderLoad

_log = logging.getLogger(__name__)

_RECENT_BUILDS = 5  # builds get quicker as the timing cache fills


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a search has come. Log records carry it as their attribute `progress`."""

    finished: int
    total: int | None
    left_s: float | None
    """The time until the budget is used up. A sampler may stop sooner."""

    def __str__(self) -> str:
        if self.total:
            return f"{self.finished} of {count(self.total, 'trial')} done"
        return f"{count(self.finished, 'trial')} done"


def estimate_progress(
    trials: Sequence[TrialView], settings: Settings, spent_s: float, boards: int
) -> Progress:
    """Count the finished trials, and estimate the time left from the most recent builds."""
    budget = settings.budget
    seconds = [trial.record.seconds for trial in trials if trial.record]
    bounds = [budget.time_s - spent_s] if budget.time_s else []
    if budget.trials and seconds:
        build_s = statistics.median(seconds[-_RECENT_BUILDS:])
        overhead_s = (spent_s - sum(seconds) / boards) / len(seconds) * boards
        rounds = math.ceil((budget.trials - len(seconds)) / boards)
        bounds.append(rounds * (build_s + max(0, overhead_s)))
    left_s = max(0, min(bounds)) if bounds else None
    return Progress(finished=len(seconds), total=budget.trials, left_s=left_s)


def log_trial(
    trial: TrialView,
    trials: Sequence[TrialView],
    goal: Goal,
    space: SearchSpace,
    simulated: bool,
    progress: Progress,
    model: str | None = None,
) -> None:
    """Log one line about a trial that has just finished. In a scenario, it names its `model`."""
    title = f"{model}, trial {trial.number}" if model else f"Trial {trial.number}"
    if trial.baseline:
        title += f" ({baseline_name(trial.baseline)})"
    elif changes := changes_in(trial.plan.rewrites, trial.plan.options, space.options):
        title += f" ({'; '.join(changes)})"
    if failure := trial.failure:
        label, parts = "simulated, ", [f"{failure.kind}: {failure.message}"]
    else:
        label, parts = "simulated ", list(_describe(trial, goal))
        ranking = rank_under_load(trials, goal)
        if not model and ranking and ranking[0].number == trial.number:
            parts.append("best so far")
    text = (label if simulated else "") + ", ".join(parts)
    _log.info("%s: %s", title, text, extra={} if model else {"progress": progress})
    record, is_plain_fp16 = trial.record, trial.baseline == Choice("gpu", "fp16")
    if is_plain_fp16 and record and (record.drift or 0) > (goal.max_drift or math.inf):
        _log.warning("%s", unsuitable_drift(record.drift_part))


def _describe(trial: TrialView, goal: Goal) -> Iterator[str]:
    """Yield a phrase for each of an engine's figures, and for each limit that it breaks."""
    figures = trial.figures
    assert figures
    latency = f"{figures.latency_ms:.3f} ms"
    if predicted := trial.prediction:
        latency += f" (predicted {predicted.latency_ms:.3f} ± {predicted.half_width_ms:.3f} at 95%)"
    yield latency
    if figures.dla_subgraphs:
        if figures.gpu_ms is not None:
            yield f"GPU {figures.gpu_ms:.3f} ms"
        if goal.minimize == "transfer" and figures.transfer_ms is not None:
            yield f"transfers {figures.transfer_ms:.3f} ms"
        yield f"DLA {figures.dla_share:.0%} in {count(figures.dla_subgraphs, 'subgraph')}"
    if figures.drift is not None:
        yield f"drift {figures.drift:.3g}"
    part = trial.record and trial.record.drift_part
    for limit in broken_limits(goal, figures):
        is_located = part and limit.figure.name == "drift"
        yield f"{limit.when_broken} (in {part})" if is_located else limit.when_broken
    if trial.broken_pins:
        yield "breaks a pin"


def log_run_under_load(trial: TrialView, load: UnderLoad, settings: Settings) -> None:
    label = "simulated " if settings.probe.identity.simulated else ""
    text = f"p99 {label}{load.latency_p99_ms:.3f} ms"
    if settings.beside and load.beside_kept is not None:
        text += f", and {settings.beside.name} keeps {load.beside_kept:.0%} of its throughput"
    _log.info("Trial %d under load: %s", trial.number, text)
