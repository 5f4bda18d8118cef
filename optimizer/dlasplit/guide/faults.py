"""Narrowing failed builds down to the groups and choices at fault."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dlasplit.guide.formulation import Options
from dlasplit.guide.layout import ON_DLA, Layout, Seating
from dlasplit.study.history import Attempt

_Suspects = frozenset[tuple[int, int]]
"""Groups, each with a choice."""


class _Fault(NamedTuple):
    suspects: _Suspects
    is_single: bool
    """One suspect is to blame. Otherwise each has built well before, and only all together fail."""

    failures: int = 1

    def risk(self, seating: Seating) -> float:
        part = sum(seating[group] == choice for group, choice in self.suspects) / len(self.suspects)
        return part if self.is_single else part**4 * (1 - 0.5**self.failures)


class Faults:
    """A failure's suspects are those that the builder blamed, or else those never built with."""

    def __init__(self, layout: Layout, attempts: Sequence[Attempt]) -> None:
        cleared = {
            pair
            for one in attempts
            if one.measurement
            for pair in enumerate(layout.seating(one.measurement.placement))
        }
        faults = []
        for attempt in attempts:
            if not attempt.failure:
                continue
            plan = layout.space.plan(attempt.params)
            asked = frozenset(enumerate(layout.seating(plan.layers)))
            named = {layout.group_of.get(name) for name in attempt.failure.nodes}
            blamed = frozenset(pair for pair in asked if pair[0] in named)
            if single := (blamed - cleared or asked - cleared):
                faults.append(_Fault(single, is_single=True))
            else:
                on_dla = frozenset(pair for pair in asked if ON_DLA[pair[1]])
                faults.append(_Fault(blamed or on_dla or asked, is_single=False))
        self._faults = _fewest(faults)

    def chance_to_build(self, seating: Seating) -> float:
        return math.prod(1 - fault.risk(seating) for fault in self._faults)

    def avoiding(self, options: Options, rng: np.random.Generator | None = None) -> Options:
        """The options less those known to fail. Given `rng`, less half of the suspects too.

        A plan with the other half then either clears that half or convicts it.
        """
        barred: set[tuple[int, int]] = set()
        first_half = rng and rng.random() < 0.5
        for fault in self._faults:
            suspects = sorted(fault.suspects)
            half = (len(suspects) + 1) // 2
            if len(suspects) == 1 and (fault.is_single or fault.failures > 1):
                barred.update(suspects)
            elif rng:
                barred.update(suspects[:half] if first_half else suspects[-half:])
        return [
            [choice for choice in some if (group, choice) not in barred] or some
            for group, some in enumerate(options)
        ]

    @property
    def are_open(self) -> bool:
        return any(len(fault.suspects) > 1 for fault in self._faults)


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
