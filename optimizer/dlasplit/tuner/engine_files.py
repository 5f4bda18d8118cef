"""The engines that a study keeps on disk."""

from collections.abc import Sequence
from pathlib import Path

from dlasplit.disk import flush
from dlasplit.figures import Figures
from dlasplit.goal import Goal
from dlasplit.selection.ranking import FINALISTS, ranked
from dlasplit.study.folder import StudyFolder
from dlasplit.study.trials import TrialView
from dlasplit_spaces.digest import sha256
from dlasplit_workers.board import ENGINE_FILE, TIMING_CACHE_FILE

BUDGET_BYTES = 2**30


def keep_files(folder: Path) -> str | None:
    """Make a trial's files safe from a power cut. Gives its engine's hash, if it has one."""
    files = [path for path in folder.iterdir() if path.is_file()]
    flush(*files, folder, folder.parent)
    return sha256(folder / ENGINE_FILE) if folder / ENGINE_FILE in files else None


def prune_engines(folder: StudyFolder, trials: Sequence[TrialView], goal: Goal) -> None:
    """Past the budget, delete the engines that no goal would pick, oldest first."""
    files = {
        one.number: [
            path
            for name in (ENGINE_FILE, TIMING_CACHE_FILE)
            if (path := folder.trial(one.number) / name).exists()
        ]
        for one in trials
        if one.record
    }
    excess = sum(path.stat().st_size for paths in files.values() for path in paths) - BUDGET_BYTES
    if excess <= 0:
        return
    for number in sorted(files.keys() - _worth_keeping(trials, goal)):
        for path in files[number] if excess > 0 else ():
            excess -= path.stat().st_size
            path.unlink()


def _worth_keeping(trials: Sequence[TrialView], goal: Goal) -> set[int]:
    """The baselines, the leaders, and each plan that no other beats on every figure."""
    costs = {
        one.number: (*_costs(one.figures), bool(one.plan.options.io))  # not every runtime takes it
        for one in trials
        if one.figures
    }
    rivals = [costs[one.number] for one in trials if one.figures and not one.broken_pins]
    unbeaten = {
        number
        for number, own in costs.items()
        if not any(
            other != own and all(theirs <= ours for theirs, ours in zip(other, own, strict=True))
            for other in rivals
        )
    }
    leaders = {one.number for one in ranked(trials, goal)[: 2 * FINALISTS]}
    return unbeaten | leaders | {one.number for one in trials if one.baseline or one.under_load}


def _costs(figures: Figures) -> tuple[float, ...]:
    parts = (figures.or_latency(figures.gpu_ms), figures.or_latency(figures.transfer_ms))
    errors = (figures.drift or 0, figures.metric_drop or 0)
    return figures.latency_ms, *parts, *errors, -figures.dla_share, figures.dla_subgraphs
