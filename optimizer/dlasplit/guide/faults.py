"""Narrowing failed builds down to the groups and choices at fault."""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from dlasplit.guide.formulation import Options
from dlasplit.guide.layout import ON_DLA, Layout, Seating
from dlasplit.study.history import Attempt

_DLA = tuple(choice for choice, on_dla in enumerate(ON_DLA) if on_dla)


class _Suspect(NamedTuple):
    group: int
    choices: tuple[int, ...]


class _Fault(NamedTuple):
    suspects: frozenset[_Suspect]
    is_single: bool
    """One suspect is to blame. Otherwise each has built well before, and they fail together."""

    failures: int = 1

    @property
    def is_certain(self) -> bool:
        return len(self.suspects) == 1 and (self.is_single or self.failures > 1)

    def risk(self, seating: Seating) -> float:
        part = sum(seating[one.group] in one.choices for one in self.suspects) / len(self.suspects)
        return part if self.is_single else part**4 * (1 - 0.5**self.failures)


class Faults:
    def __init__(self, layout: Layout, attempts: Sequence[Attempt], wrong: Container[int]) -> None:
        """The trials in `wrong` were built, but their outputs make them failures all the same."""
        built = (one.measurement for one in attempts if one.measurement and one.number not in wrong)
        cleared = {pair for one in built for pair in enumerate(layout.seating(one.placement))}
        failed = [one for one in attempts if one.number in wrong or _is_puzzling(layout, one)]
        self._faults = _fewest([_fault(layout, one, cleared) for one in failed])

    @property
    def are_open(self) -> bool:
        return not all(fault.is_certain for fault in self._faults)

    def chance_to_build(self, seating: Seating) -> float:
        return math.prod(1 - fault.risk(seating) for fault in self._faults)

    def avoiding(self, options: Options, rng: np.random.Generator | None = None) -> Options:
        """The options less those known to fail. Given `rng`, less half of the suspects too.

        A plan with the other half then either clears that half or convicts it.
        """
        barred: list[_Suspect] = []
        for fault in self._faults:
            suspects = sorted(fault.suspects)
            half = (len(suspects) + 1) // 2
            if fault.is_certain:
                barred += suspects
            elif rng:
                barred += suspects[:half] if rng.random() < 0.5 else suspects[-half:]
        pairs = {(one.group, choice) for one in barred for choice in one.choices}
        return [
            [choice for choice in some if (group, choice) not in pairs] or some
            for group, some in enumerate(options)
        ]


def _is_puzzling(layout: Layout, attempt: Attempt) -> bool:
    """A baseline has FP16 even where that is known to overflow, which a plan never has."""
    if not (failure := attempt.failure):
        return False
    return not (failure.kind == "not-finite" and attempt.baseline and layout.space.overflowing)


def _fault(layout: Layout, attempt: Attempt, cleared: set[tuple[int, int]]) -> _Fault:
    """The suspects are those that the builder blamed, or else those that no engine has had."""
    engine, failure = attempt.measurement, attempt.failure
    asked = layout.seating(engine.placement if engine else layout.space.plan(attempt.params).layers)
    named = {layout.group_of.get(name) for name in failure.nodes} if failure else set()
    exact = [_Suspect(group, (choice,)) for group, choice in enumerate(asked)]
    on_dla = [_Suspect(group, _DLA) for group, choice in enumerate(asked) if ON_DLA[choice]]
    blamed = [one for one in on_dla + exact if one.group in named]

    def untried(suspects: list[_Suspect]) -> list[_Suspect]:
        return [s for s in suspects if all((s.group, c) not in cleared for c in s.choices)]

    # A group that has never been on the DLA is more suspect than one in a new precision.
    for suspects in ([s for s in on_dla if s in blamed], blamed, on_dla, exact):
        if found := untried(suspects):
            return _Fault(frozenset(found), is_single=True)
    return _Fault(frozenset([s for s in exact if s in blamed] or on_dla or exact), is_single=False)


def _fewest(faults: Sequence[_Fault]) -> list[_Fault]:
    """Failures with suspects in common are taken to have one cause."""
    merged: list[_Fault] = []
    for fault in sorted(faults, key=lambda fault: len(fault.suspects)):
        for at, other in enumerate(merged):
            if fault.is_single == other.is_single and (common := fault.suspects & other.suspects):
                merged[at] = _Fault(common, fault.is_single, other.failures + 1)
                break
        else:
            merged.append(fault)
    return merged
