"""Leaving out the numbers from a board that cannot be true.

New answers are checked before they are stored. Stored ones are checked as they are read, since
older releases stored whatever a board said.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from dlasplit_spaces.plan import CHOICES
from dlasplit_spaces.text import first_few
from dlasplit_workers.board import Failure, Measurement, Outcome, Row, UnderLoad

_Record = TypeVar("_Record", bound=Any)


@dataclass(frozen=True)
class Range:
    """The numbers from `least` to `most`. NaN is in no range."""

    least: float
    most: float

    def __contains__(self, number: float) -> bool:
        return self.least <= number <= self.most


LATENCY_MS = Range(1e-4, 3.6e6)
"""A latency lies between a tenth of a microsecond, far less than a kernel launch, and an hour."""

_PART_MS = Range(0, LATENCY_MS.most)
_PROFILE_OVER_LATENCY = Range(0.01, 100)  # beyond this, the two must be in different units
_FPS = Range(1000 / LATENCY_MS.most, 1000 / LATENCY_MS.least)

_OF_TIMING = {"p90_ms": LATENCY_MS, "p99_ms": LATENCY_MS, "runs": Range(1, 1e12)}
_OF_MEASUREMENT = {
    "build_s": Range(0, 1e7),
    "temperature_c": Range(-100, 250),
    "pack_ms": _PART_MS,
    "unpack_ms": _PART_MS,
}
_OF_LOAD = {
    "beside_kept": Range(0, 2),  # noise and rising clocks can take it past 1
    "both_cores_fps": _FPS,
    "watts": Range(0, 1e4),
    "joules_per_frame": Range(0, 1e8),
}


def plausible(measurement: Measurement, left_out: list[str]) -> Outcome:
    """Return a measurement without its impossible numbers, and add those to `left_out`.

    The result is a failure if the latency or the placement is impossible.
    """
    if (median_ms := measurement.timing.median_ms) not in LATENCY_MS:
        return Failure("run-failed", f"The board timed the engine at {median_ms} ms.")
    if impossible := impossible_choices(measurement):
        return Failure("run-failed", f"The board reported {impossible}")
    load = measurement.under_load
    return replace(
        _within(measurement, _OF_MEASUREMENT, left_out),
        timing=_within(measurement.timing, _OF_TIMING, left_out),
        profile=_plausible_profile(measurement.profile, median_ms, left_out),
        under_load=load and plausible_load(load, left_out),
    )


def plausible_load(load: UnderLoad, left_out: list[str]) -> UnderLoad | None:
    """Do the same for a run under load. Return `None` if its latencies or rate are impossible."""
    if load.latency_ms in LATENCY_MS and load.latency_p99_ms in LATENCY_MS and load.fps in _FPS:
        return _within(load, _OF_LOAD, left_out)
    left_out.append(describe_load(load))
    return None


def describe_load(load: UnderLoad) -> str:
    return (
        f"under_load (latency_ms={load.latency_ms}, latency_p99_ms={load.latency_p99_ms}, "
        f"fps={load.fps})"
    )


def impossible_choices(measurement: Measurement) -> str | None:
    """Name the nodes whose device does not have their precision, if there are any."""
    wrong = {name: c for name, c in measurement.placement.items() if c not in CHOICES}
    if not wrong:
        return None
    return f"{next(iter(wrong.values()))} for {first_few(list(wrong))}, but the DLA has no FP32."


def _plausible_profile(
    rows: tuple[Row, ...], latency_ms: float, left_out: list[str]
) -> tuple[Row, ...]:
    ratio = sum(row.ms for row in rows) / latency_ms
    if all(row.ms in _PART_MS for row in rows) and (not ratio or ratio in _PROFILE_OVER_LATENCY):
        return rows
    left_out.append("the times of the profile")
    return ()


def _within(record: _Record, ranges: Mapping[str, Range], left_out: list[str]) -> _Record:
    """Return the record with each field that is out of its range set back to its default."""
    for name, allowed in ranges.items():
        if (value := getattr(record, name)) is not None and value not in allowed:
            left_out.append(f"{name}={value}")
            record = replace(record, **{name: getattr(type(record), name)})
    return record
