"""The measurements that a study took over from the one that it started from.

They inform the cost model alone. They are no trials of this study, and never win.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dlasplit.figures import figures_of
from dlasplit.study.folder import StudyFolder
from dlasplit.study.serialization import read_record_file, write_record_file
from dlasplit.study.trials import BuildRecord, TrialView
from dlasplit_spaces.graph.matching import Counterparts
from dlasplit_spaces.plan import Choice, Plan
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import Measurement, Row


@dataclass(frozen=True, kw_only=True)
class EarlierTrial:
    """One engine of the earlier study, in the names of this study's model."""

    plan: Plan
    measurement: Measurement
    retimings: tuple[float | None, ...] = ()


@dataclass(frozen=True)
class _File:
    trials: tuple[EarlierTrial, ...]


def write_earlier_trials(folder: StudyFolder, trials: Sequence[EarlierTrial]) -> None:
    if trials:
        write_record_file(folder.earlier_trials, _File(tuple(trials)), indent=None)


def read_earlier_trials(folder: StudyFolder, space: SearchSpace) -> list[TrialView]:
    """Return them as the cost model takes trials, with negative numbers. Most studies have none."""
    if not (path := folder.earlier_trials).exists():
        return []
    views = []
    for number, trial in enumerate(read_record_file(path, _File).trials, 1):
        plan, variant = trial.plan, space.variant_of(trial.plan)
        baseline: Choice | None = next(iter(plan.layers.values())) if plan.automatic else None
        view = TrialView(
            number=-number,
            params=variant.params(plan.layers),
            plan=plan,
            baseline=baseline,
            record=BuildRecord(outcome=trial.measurement),
            figures=figures_of(variant.graph, trial.plan, trial.measurement),
        )
        views.append(view.retimed(trial.retimings))
    return views


def renamed_row(row: Row, names: Counterparts) -> Row:
    """Return a row of a profile in the names of another export."""
    nodes = tuple(names.nodes[name] for name in row.nodes if name in names.nodes)
    return replace(
        row, nodes=nodes, tensor=row.tensor and names.tensors.get(row.tensor, row.tensor)
    )
