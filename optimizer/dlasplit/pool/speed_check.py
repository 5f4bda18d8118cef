"""Telling whether a board still runs a study's reference engines at the speed that it did."""

import itertools
import logging
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from dlasplit.pool.references import TIMINGS_TO_CONFIRM, Reference
from dlasplit_spaces.errors import RunError
from dlasplit_workers.board import Board, Failure, Job

_log = logging.getLogger(__name__)

_TOLERANCE = 0.15
_SMALL_TOLERANCE = 0.05
"""A change beyond this gets a warning. It is an error if the board says that its clocks differ."""

_NOISE_MARGIN = 3
_MOST_NOISE = 0.08
"""A higher estimate comes of a disturbed timing among few, and would let any change pass."""


@dataclass(frozen=True)
class SpeedChange:
    """A change in a board's speed. `ratio` is a latency now, divided by the earlier one."""

    ratio: float

    @property
    def is_slower(self) -> bool:
        return self.ratio > 1

    def __str__(self) -> str:
        factor, way = (self.ratio, "slower") if self.is_slower else (1 / self.ratio, "faster")
        return f"runs the reference engine {factor - 1:.0%} {way} than it was"

    def error(self) -> RunError:
        if self.is_slower:
            return RunError(
                f"It {self}. Check its cooling and what else it runs, and that its clocks are as "
                "they were: a restart undoes jetson_clocks."
            )
        return RunError(
            f"It {self}, so its timings would not compare with the study's. Set its clocks as they "
            "were (a restart undoes jetson_clocks), or keep them and search anew with --start-from."
        )


@dataclass(frozen=True)
class _ReferenceTiming:
    """One new timing of a reference."""

    reference: Reference
    latency_ms: float
    has_other_clocks: bool

    @property
    def ratio(self) -> float:
        return self.latency_ms / self.reference.latency_ms


class SpeedCheck:
    """Compares boards with the references. Each board calls it from its own thread.

    A timing can be disturbed now, and a stored one can have been. So one that differs is followed
    by others, of other engines where there are any, and all must differ in the same direction.
    """

    def __init__(self) -> None:
        self.references: Sequence[Reference] = ()
        self.noise = 0.0
        """The relative standard deviation of the study's timings."""

        self.corrections: dict[int, tuple[float, ...]] = {}
        """New timings for the study to add to a trial whose only timing proved to be too slow."""

        self._unreliable: set[int] = set()

    def change_of(self, board: Board, job: Job, *, is_routine: bool) -> SpeedChange | None:
        """Time the references on a board, and return the change in its speed, if there is one.

        A routine check builds nothing, and reports a slow timing at once: its caller waits for the
        board to cool, and then asks again.
        """
        usable = [
            reference
            for reference in self.references
            if not is_routine or reference.engine.is_file()
        ]
        usable.sort(key=lambda reference: reference.number in self._unreliable)
        faster: list[_ReferenceTiming] = []
        for uses_dla in (True, False):
            alike = [reference for reference in usable if reference.uses_dla == uses_dla]
            timings = self._differing(alike, board, job, is_routine)
            if timings and timings[0].ratio > 1:
                return _change_by(timings)
            faster += timings
        if not faster:
            return None
        timed = {timing.reference.number: timing.reference.timings for timing in faster}
        if sum(timed.values()) > 1 or faster[0].has_other_clocks:
            return _change_by(faster)
        # One stored timing stands against three new ones, and a disturbance can only slow one.
        self.corrections[faster[0].reference.number] = tuple(timing.latency_ms for timing in faster)
        return None

    def _differing(
        self, references: Sequence[Reference], board: Board, job: Job, is_routine: bool
    ) -> list[_ReferenceTiming]:
        """Return new timings if all differ from the stored ones in one direction, or else none."""
        timings: list[_ReferenceTiming] = []
        for reference in itertools.islice(itertools.cycle(references), TIMINGS_TO_CONFIRM):
            timing = _time_reference(reference, board, job, repeat=len(timings) + 1)
            is_contrary = timings and (timing.ratio > 1) != (timings[0].ratio > 1)
            tolerance = _SMALL_TOLERANCE if timing.has_other_clocks else _TOLERANCE
            if is_contrary or not self._differs(timing, tolerance):
                if not (is_routine or timings) and self._differs(timing, _SMALL_TOLERANCE):
                    _log.warning(
                        "A board %s. That is within the tolerance, but may decide between close "
                        "plans. Check that its clocks are as they were.",
                        SpeedChange(timing.ratio),
                    )
                self._unreliable.update(earlier.reference.number for earlier in timings)
                return []
            timings.append(timing)
            if is_routine and timing.ratio > 1:
                break
        return timings

    def _differs(self, timing: _ReferenceTiming, tolerance: float) -> bool:
        by_noise = _NOISE_MARGIN * min(self.noise, _MOST_NOISE)
        return abs(math.log(timing.ratio)) > max(math.log1p(tolerance), by_noise)


def _time_reference(reference: Reference, board: Board, job: Job, repeat: int) -> _ReferenceTiming:
    outcome = reference.time_on(board, job, repeat)
    if isinstance(outcome, Failure):
        raise RunError(
            f"It cannot run the reference engine, that of trial {reference.number}. "
            f"{outcome.message} Restart it."
        )
    has_other_clocks = {outcome.clocks_locked, reference.clocks_locked} == {True, False}
    return _ReferenceTiming(reference, outcome.timing.median_ms, has_other_clocks)


def _change_by(timings: Sequence[_ReferenceTiming]) -> SpeedChange:
    return SpeedChange(statistics.median(timing.ratio for timing in timings))
