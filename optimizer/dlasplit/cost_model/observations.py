"""All that a study's engines tell about the items' times, and how far each piece can be trusted."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.attribution import RowAttribution
from dlasplit.cost_model.graph import Assignment, Floats, Indices
from dlasplit.cost_model.prior import Prior
from dlasplit.cost_model.profiler_correction import ProfilerCorrection, fit_profiler_correction

_FIRST_ROW_NOISE = 0.02
_FIRST_TWIN_SPREAD = 0.04
_LEAST_SPREAD = 0.005
_MEDIAN_GAP = 0.954  # between two draws of a standard normal number


class MeasuredEngine(NamedTuple):
    """A measured engine, in the cost model's terms."""

    assignment: Assignment
    subgraphs: int
    items: Indices
    readings: Sequence[RowAttribution]
    timings_ms: Sequence[float]
    """The first is from when it was profiled."""


class SumObservation(NamedTuple):
    """The time of some items together, with the variance of its logarithm."""

    items: Indices
    weights: Floats
    ms: float
    variance: float


@dataclass(frozen=True, kw_only=True)
class Observations:
    log_ms: Floats
    precision: Floats
    """For each item that has had a row to itself. The precision of the others is 0."""

    totals: Sequence[SumObservation]
    """Rows of several items, then the engines' latencies."""

    paid: Floats
    """The chance that an item takes any time: many are fused away, or need no copy."""

    twin_spread: float
    noise: float


def collect_observations(prior: Prior, engines: Sequence[MeasuredEngine]) -> Observations:
    profiled = [one for one in engines if one.readings]
    anchor = fit_profiler_correction(
        [(one.timings_ms[0], [r for some in one.readings for r in some.rows]) for one in profiled]
    )
    samples = _samples(profiled, anchor)
    paid = _chance_paid(prior, samples)
    timed = {items: kept for items, some in samples.items() if (kept := [s for s in some if s.ms])}
    gaps = [
        math.log(one.ms / other.ms)
        for some in timed.values()
        for one, other in pairwise(some)
        if one.doubt + other.doubt < 0.01**2
    ]
    row_noise = _spread(gaps, _FIRST_ROW_NOISE)

    log_ms, precision, totals = np.zeros(len(paid)), np.zeros(len(paid)), []
    for items, some in timed.items():
        ms, variance = _pooled(some, row_noise)
        if len(items) == 1:
            log_ms[items[0]], precision[items[0]] = math.log(ms), 1 / variance
        else:
            totals.append(SumObservation(np.array(items), np.ones(len(items)), ms, variance))
    for one in engines:
        ms, variance = statistics.median(one.timings_ms), anchor.noise**2 / len(one.timings_ms)
        totals.append(SumObservation(one.items, paid[one.items], ms, variance))
    return Observations(
        log_ms=log_ms,
        precision=precision,
        totals=totals,
        paid=paid,
        twin_spread=_twin_spread(prior, log_ms, precision),
        noise=anchor.noise,
    )


class _TermTiming(NamedTuple):
    ms: float
    doubt: float
    """The variance of its logarithm, beyond the noise of any row."""


def _samples(
    engines: Sequence[MeasuredEngine], anchor: ProfilerCorrection
) -> dict[tuple[int, ...], list[_TermTiming]]:
    samples = defaultdict(list)
    for engine in engines:
        times = [sum(map(anchor.true_ms, reading.rows)) for reading in engine.readings]
        # Rows that add up to too much hold an outlier, and any that is long enough may be it.
        excess_ms = max(0, sum(times) - engine.timings_ms[0] * (1 + 3 * anchor.noise))
        for reading, ms in zip(engine.readings, times, strict=True):
            unsure_ms = anchor.overhead_ms * len(reading.rows) / 5
            if ms <= unsure_ms:
                samples[reading.items].append(_TermTiming(0, 0))
            else:
                unsure_ms += excess_ms * (ms > excess_ms / 2)
                samples[reading.items].append(_TermTiming(ms, (unsure_ms / ms) ** 2))
    return samples


def _pooled(samples: Sequence[_TermTiming], noise: float) -> tuple[float, float]:
    """A weighted mean of those near the median. Of two far apart the lesser counts."""
    middle = statistics.median_low(sample.ms for sample in samples)
    near = [
        (math.log(sample.ms), 1 / (noise**2 + sample.doubt))
        for sample in samples
        if math.log(sample.ms / middle) ** 2 <= 16 * (noise**2 + sample.doubt)
    ]
    precision = sum(weight for _, weight in near)
    return math.exp(sum(value * weight for value, weight in near) / precision), 1 / precision


def _chance_paid(prior: Prior, samples: dict[tuple[int, ...], list[_TermTiming]]) -> Floats:
    """By an item's own record, or else by its twins', or else by that of its kind."""
    seen, paid = np.zeros((2, len(prior.shape_of)))
    for items, some in samples.items():
        if len(items) == 1:
            seen[items[0]], paid[items[0]] = 1, statistics.fmean(s.ms > 0 for s in some)
    chance = np.ones(len(seen))
    for group_of, weight in (prior.kind_of, 0.2), (prior.shape_of, 0.05):
        votes, ayes = np.bincount(group_of, seen)[group_of], np.bincount(group_of, paid)[group_of]
        chance = (ayes + weight * chance) / (votes + weight)
    return np.where(seen > 0, paid, chance)


def _twin_spread(prior: Prior, log_ms: Floats, precision: Floats) -> float:
    """How much twins differ beyond their noise."""
    seen = np.flatnonzero(precision > 0.05**-2)
    seen = seen[np.argsort(prior.shape_of[seen], kind="stable")]
    are_twins = np.diff(prior.shape_of[seen]) == 0
    if not are_twins.any():
        return _FIRST_TWIN_SPREAD
    spread = _spread(np.diff(log_ms[seen])[are_twins].tolist(), _FIRST_TWIN_SPREAD)
    return math.sqrt(max(spread**2 - np.median(1 / precision[seen]), 0.01**2))


def _spread(gaps: Sequence[float], first: float) -> float:
    """The standard deviation behind the gaps between pairs, by their median and a first guess."""
    found = statistics.median(map(abs, gaps)) / _MEDIAN_GAP if gaps else first
    return max(_LEAST_SPREAD, math.sqrt((len(gaps) * found**2 + 4 * first**2) / (len(gaps) + 4)))
