"""Narrowing failed builds down to the groups and choices at fault."""

import math
from collections.abc import Container, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.graph import CostGraph
from dlasplit.cost_model.shared_index import SharedAssignment, SharedIndex
from dlasplit.solver.formulation import Domains
from dlasplit.study.trials import TrialView
from dlasplit_spaces.plan import CHOICES

SPURIOUS_FAILURE_PROB = 0.1
"""The chance that a failure has nothing to do with its plan."""

_CERTAIN = 0.7


class _Suspect(NamedTuple):
    """A group may fail under one choice, on the DLA at all, or in a precision on either device."""

    group: int
    choices: tuple[int, ...]


class _Fault(NamedTuple):
    suspects: frozenset[_Suspect]
    is_single: bool
    """One suspect is to blame. Otherwise each has built well before, and they fail together."""

    among: int
    """The number of groups that were suspect before any was cleared."""

    failures: int = 1

    @property
    def groups(self) -> list[int]:
        return sorted({one.group for one in self.suspects})

    @property
    def chance_real(self) -> float:
        """The more suspects are cleared, the likelier that it was a fluke."""
        left = len(self.groups) / self.among if self.is_single else SPURIOUS_FAILURE_PROB
        return left / (left + SPURIOUS_FAILURE_PROB**self.failures)

    @property
    def is_certain(self) -> bool:
        return len(self.groups) == 1 and self.chance_real > _CERTAIN

    def risk(self, seats: SharedAssignment) -> float:
        part = fmean(seats.get(one.group) in one.choices for one in self.suspects)
        return self.chance_real * (part if self.is_single else part**4)


class FailureModel:
    def __init__(
        self, index: SharedIndex, trials: Sequence[TrialView], wrong: Container[int]
    ) -> None:
        """The trials in `wrong` were built, but their outputs make them failures all the same."""
        cleared = {
            pair
            for one in trials
            if one.measurement and one.number not in wrong
            for pair in index.seats(one.plan, one.measurement.placement).items()
        }
        # A baseline that was built on a later try, as with a longer timeout, has no fault.
        built = {trial.baseline for trial in trials if trial.measurement} - {None}
        failed = [
            trial
            for trial in trials
            if trial.number in wrong or (_is_puzzling(index, trial) and trial.baseline not in built)
        ]
        self._faults = _fewest([_fault(index, one, cleared) for one in failed])
        self._index = index

    @property
    def are_open(self) -> bool:
        return not all(fault.is_certain for fault in self._faults)

    @property
    def failing_groups(self) -> list[str]:
        groups = {fault.groups[0] for fault in self._faults if fault.is_certain}
        return [self._index.names[group] for group in sorted(groups)]

    def chance_to_build(self, seats: SharedAssignment) -> float:
        return math.prod(1 - fault.risk(seats) for fault in self._faults)

    def avoiding(
        self, layout: CostGraph, options: Domains, rng: np.random.Generator | None = None
    ) -> Domains:
        """The options less those known to fail. Given `rng`, less half of the suspects too.

        A plan with the other half then either clears that half or convicts it.
        """
        barred: list[_Suspect] = []
        for fault in self._faults:
            groups = fault.groups
            half = (len(groups) + 1) // 2
            if fault.is_certain:
                barred += fault.suspects
            elif rng:
                avoided = set(groups[:half] if rng.random() < 0.5 else groups[-half:])
                barred += (one for one in fault.suspects if one.group in avoided)
        pairs = {(one.group, choice) for one in barred for choice in one.choices}
        return [
            [choice for choice in some if (group, choice) not in pairs] or some
            for group, some in zip(self._index.groups[layout], options, strict=True)
        ]


def _is_puzzling(index: SharedIndex, trial: TrialView) -> bool:
    """A baseline has FP16 even where that is known to overflow, which a plan never has."""
    if not (failure := trial.failure):
        return False
    return not (failure.kind == "not-finite" and trial.baseline and index.space.overflowing)


def _fault(index: SharedIndex, trial: TrialView, cleared: set[tuple[int, int]]) -> _Fault:
    """The suspects are what no good engine has had, among the groups that the builder blamed."""
    engine, failure, layout = trial.measurement, trial.failure, index.layout_of(trial.plan)
    assignment = index.seats(
        trial.plan, engine.placement if engine else layout.space.plan(trial.params).layers
    )
    names = failure.nodes if failure else ()
    blamed = {index.groups[layout][layout.group_of[n]] for n in names if n in layout.group_of}
    for groups in (blamed, set(assignment)):
        if suspects := frozenset(
            _Suspect(group, choices)
            for group in groups
            for choices in _generalized(assignment[group])
            if all((group, choice) not in cleared for choice in choices)
        ):
            return _Fault(suspects, is_single=True, among=len(groups))
    on_dla = [group for group, choice in assignment.items() if CHOICES[choice].device == "dla"]
    together = blamed or on_dla or set(assignment)
    suspects = frozenset(_Suspect(group, _generalized(assignment[group])[0]) for group in together)
    return _Fault(suspects, is_single=False, among=len(together))


def _generalized(choice: int) -> list[tuple[int, ...]]:
    """The sets of choices that may be what is wrong with this one."""
    device, precision = CHOICES[choice]
    on_dla = tuple(at for at, other in enumerate(CHOICES) if other.device == "dla")
    as_precise = tuple(at for at, other in enumerate(CHOICES) if other.precision == precision)
    return [on_dla] * (device == "dla") + [(choice,), as_precise]


def _fewest(faults: Sequence[_Fault]) -> list[_Fault]:
    """Failures with suspects in common are taken to have one cause."""
    merged: list[_Fault] = []
    for fault in sorted(faults, key=lambda fault: len(fault.suspects)):
        for at, other in enumerate(merged):
            if fault.is_single == other.is_single and (common := fault.suspects & other.suspects):
                among = min(fault.among, other.among)
                merged[at] = _Fault(common, fault.is_single, among, other.failures + 1)
                break
        else:
            merged.append(fault)
    return merged
