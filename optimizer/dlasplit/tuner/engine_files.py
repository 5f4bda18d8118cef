"""The engine files that a study keeps on disk, within a budget of space."""

from collections.abc import Sequence
from pathlib import Path

from dlasplit.disk import flush
from dlasplit.figures import FIGURES, Figures, Unit
from dlasplit.goal import Goal
from dlasplit.selection.ranking import FINALISTS, ranked
from dlasplit.study.folder import StudyFolder
from dlasplit.study.trials import TrialView
from dlasplit_spaces.digest import sha256
from dlasplit_workers.board import ENGINE_FILE, TIMING_CACHE_FILE

BUDGET_BYTES = 2**30


def flush_files(folder: Path) -> str | None:
    """Make a trial's files safe from a power cut. Return its engine's hash, if it has one."""
    files = [path for path in folder.iterdir() if path.is_file()]
    flush(*files, folder, folder.parent)
    return sha256(folder / ENGINE_FILE) if folder / ENGINE_FILE in files else None


def prune_engines(folder: StudyFolder, trials: Sequence[TrialView], goal: Goal) -> None:
    """If the engines are over the budget, delete those that no goal would pick, oldest first."""
    files = {
        trial.number: [
            path
            for name in (ENGINE_FILE, TIMING_CACHE_FILE)
            if (path := folder.trial(trial.number) / name).exists()
        ]
        for trial in trials
        if trial.record
    }
    excess = sum(path.stat().st_size for paths in files.values() for path in paths) - BUDGET_BYTES
    if excess <= 0:
        return
    for number in sorted(files.keys() - _worth_keeping(trials, goal)):
        for path in files[number] if excess > 0 else ():
            excess -= path.stat().st_size
            path.unlink()


def _worth_keeping(trials: Sequence[TrialView], goal: Goal) -> set[int]:
    """Return the numbers of the baselines, the leaders, and the plans on the Pareto front."""
    costs = {
        trial.number: (
            *_costs(trial.figures),
            bool(trial.plan.options.io),
        )  # not every runtime takes it
        for trial in trials
        if trial.figures
    }
    rivals = [costs[trial.number] for trial in trials if trial.figures and not trial.broken_pins]
    pareto_front = {
        number
        for number, own in costs.items()
        if not any(
            other != own and all(theirs <= ours for theirs, ours in zip(other, own, strict=True))
            for other in rivals
        )
    }
    leaders = {trial.number for trial in ranked(trials, goal)[: 2 * FINALISTS]}
    return (
        pareto_front
        | leaders
        | {trial.number for trial in trials if trial.baseline or trial.under_load}
    )


def _costs(figures: Figures) -> tuple[float, ...]:
    """Return all of an engine's figures, each with the sign that makes less better."""
    return tuple(
        (-1 if figure.unit is Unit.SHARE else 1) * (figures.value_of(figure) or 0)
        for figure in FIGURES.values()
    )
