"""The likelihood: what the measured engines say about the cost terms, and with what variance.

A profile's row observes one term directly, or a sum of several. An engine's latency observes the
sum of all its terms. Every error is relative, so variances are those of logarithms.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dlasplit.cost_model.attribution import RowAttribution
from dlasplit.cost_model.graph import Assignment, Floats, Indices
from dlasplit.cost_model.prior import RooflinePrior
from dlasplit.cost_model.profiler_correction import ProfilerCorrection, fit_profiler_correction
from dlasplit_workers.board import Row

_PRIOR_ROW_NOISE = 0.02
_PRIOR_TERM_SD = 0.04
_PRIOR_WEIGHT = 4  # of each of those two guesses, in observed differences
_MIN_SD = 0.005
_MEDIAN_ABS_DIFFERENCE = 0.954  # between two draws from the standard normal distribution


class MeasuredEngine(NamedTuple):
    """A measured engine as the cost model sees it, with terms numbered as in the shared index."""

    assignment: Assignment
    subgraphs: int
    terms: Indices
    attributions: Sequence[RowAttribution]
    timings_ms: Sequence[float]
    """Its latencies. The first was measured together with the profile."""


class SumObservation(NamedTuple):
    """An observed weighted sum of terms, with the variance of its logarithm."""

    terms: Indices
    weights: Floats
    value: float
    variance: float


@dataclass(frozen=True, kw_only=True)
class Observations:
    """All the data to which the cost model is fitted. Each array has an entry for each term."""

    log_values: Floats
    """The observed log time of a term that has been timed by itself."""

    inverse_variances: Floats
    """The inverse variance of each of `log_values`. It is 0 for a term never timed by itself."""

    sums: Sequence[SumObservation]
    """The rows that cover several terms, and then the engines' latencies."""

    nonzero_probability: Floats
    """The probability that a term takes any time: many are fused away, or need no copy."""

    term_sd: float
    """The standard deviation of the log times among terms of the same signature."""

    noise: float
    """The relative standard deviation of a latency."""


class _Reading(NamedTuple):
    """The corrected time that one profile gives for a set of terms."""

    ms: float
    extra_variance: float
    """The variance of its logarithm, beyond the noise that every row has."""


_Readings = Mapping[tuple[int, ...], Sequence[_Reading]]


def collect_observations(prior: RooflinePrior, engines: Sequence[MeasuredEngine]) -> Observations:
    """Correct the engines' profiles, pool repeated readings, and estimate the levels of noise."""
    profiled = [engine for engine in engines if engine.attributions]
    correction = fit_profiler_correction(
        [(engine.timings_ms[0], _rows(engine)) for engine in profiled]
    )
    all_readings = _corrected_readings(profiled, correction)
    nonzero_probability = _nonzero_probability(prior, all_readings)
    nonzero_readings = {
        terms: nonzero
        for terms, readings in all_readings.items()
        if (nonzero := [reading for reading in readings if reading.ms])
    }
    row_noise = _row_noise(nonzero_readings)

    n_terms = len(prior.signature_of)
    log_values, inverse_variances, sums = np.zeros(n_terms), np.zeros(n_terms), []
    for terms, readings in nonzero_readings.items():
        ms, variance = _pool(readings, row_noise)
        if len(terms) == 1:
            log_values[terms[0]], inverse_variances[terms[0]] = math.log(ms), 1 / variance
        else:
            sums.append(SumObservation(np.array(terms), np.ones(len(terms)), ms, variance))
    for engine in engines:
        ms = statistics.median(engine.timings_ms)
        variance = correction.noise**2 / len(engine.timings_ms)
        sums.append(SumObservation(engine.terms, nonzero_probability[engine.terms], ms, variance))
    return Observations(
        log_values=log_values,
        inverse_variances=inverse_variances,
        sums=sums,
        nonzero_probability=nonzero_probability,
        term_sd=_term_sd(prior, log_values, inverse_variances),
        noise=correction.noise,
    )


def _rows(engine: MeasuredEngine) -> list[Row]:
    return [row for attribution in engine.attributions for row in attribution.rows]


def _corrected_readings(
    engines: Sequence[MeasuredEngine], correction: ProfilerCorrection
) -> _Readings:
    """Return the readings of each set of terms. A time within the correction's error reads as 0."""
    readings = defaultdict(list)
    for engine in engines:
        times = [sum(map(correction.corrected_ms, rows)) for _, rows in engine.attributions]
        # Rows that add up to too much hold an outlier, which may be any row that is long enough.
        excess_ms = max(0, sum(times) - engine.timings_ms[0] * (1 + 3 * correction.noise))
        for (terms, rows), ms in zip(engine.attributions, times, strict=True):
            error_ms = correction.overhead_ms * len(rows) / 5
            if ms <= error_ms:
                readings[terms].append(_Reading(0, 0))
                continue
            if ms > excess_ms / 2:
                error_ms += excess_ms
            readings[terms].append(_Reading(ms, (error_ms / ms) ** 2))
    return readings


def _row_noise(all_readings: _Readings) -> float:
    """Estimate a row's relative noise from successive reliable readings of the same terms."""
    differences = [
        math.log(earlier.ms / later.ms)
        for readings in all_readings.values()
        for earlier, later in pairwise(readings)
        if earlier.extra_variance + later.extra_variance < 0.01**2
    ]
    return _robust_sd(differences, _PRIOR_ROW_NOISE)


def _pool(readings: Sequence[_Reading], noise: float) -> tuple[float, float]:
    """Return the inverse-variance weighted geometric mean of readings, and its log's variance.

    Readings more than four standard deviations from the median are left out. Of two that are far
    apart, the shorter is kept.
    """
    median_ms = statistics.median_low(reading.ms for reading in readings)
    inliers = [
        (math.log(reading.ms), 1 / (noise**2 + reading.extra_variance))
        for reading in readings
        if math.log(reading.ms / median_ms) ** 2 <= 16 * (noise**2 + reading.extra_variance)
    ]
    total_weight = sum(weight for _, weight in inliers)
    mean = sum(log_ms * weight for log_ms, weight in inliers) / total_weight
    return math.exp(mean), 1 / total_weight


def _nonzero_probability(prior: RooflinePrior, all_readings: _Readings) -> Floats:
    """Estimate how often each term takes any time.

    A term that was timed by itself has its own frequency. Any other has its signature's, which is
    shrunk toward its kind's, which is shrunk toward 1.
    """
    is_seen, frequency = np.zeros((2, len(prior.signature_of)))
    for terms, readings in all_readings.items():
        if len(terms) == 1:
            is_seen[terms[0]] = 1
            frequency[terms[0]] = statistics.fmean(reading.ms > 0 for reading in readings)
    probability = np.ones(len(is_seen))
    for class_of, prior_weight in (prior.kind_of, 0.2), (prior.signature_of, 0.05):
        n_seen = np.bincount(class_of, is_seen)[class_of]
        n_nonzero = np.bincount(class_of, frequency)[class_of]
        probability = (n_nonzero + prior_weight * probability) / (n_seen + prior_weight)
    return np.where(is_seen > 0, frequency, probability)


def _term_sd(prior: RooflinePrior, log_values: Floats, inverse_variances: Floats) -> float:
    """Estimate how much well-timed terms of the same signature differ, beyond their noise."""
    seen = np.flatnonzero(inverse_variances > 0.05**-2)
    seen = seen[np.argsort(prior.signature_of[seen], kind="stable")]
    same_signature = np.diff(prior.signature_of[seen]) == 0
    if not same_signature.any():
        return _PRIOR_TERM_SD
    sd = _robust_sd(np.diff(log_values[seen])[same_signature].tolist(), _PRIOR_TERM_SD)
    return math.sqrt(max(sd**2 - np.median(1 / inverse_variances[seen]), 0.01**2))


def _robust_sd(differences: Sequence[float], prior_sd: float) -> float:
    """Estimate a standard deviation from the median difference in pairs, shrunk toward a guess."""
    count = len(differences)
    sd = statistics.median(map(abs, differences)) / _MEDIAN_ABS_DIFFERENCE if count else prior_sd
    variance = (count * sd**2 + _PRIOR_WEIGHT * prior_sd**2) / (count + _PRIOR_WEIGHT)
    return max(_MIN_SD, math.sqrt(variance))
