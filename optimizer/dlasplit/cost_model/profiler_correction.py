"""Taking the profiler's own cost out of its rows, by the latencies that were timed without it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dlasplit_workers.board import Row

_Engine = tuple[float, Sequence[Row]]
"""A latency, and the rows of the profiled run."""

_FIRST_NOISE = 0.01
_FIRST_NOISE_WEIGHT = 4
_WILD = 1.5  # times the usual ratio of a profile to its latency
_OUTLIER = 2.5  # in standard deviations


@dataclass(frozen=True)
class ProfilerCorrection:
    """A row's true time is its profiled time, less an overhead, times its device's scale."""

    gpu_scale: float = 1
    dla_scale: float = 1
    overhead_ms: float = 0
    noise: float = _FIRST_NOISE
    """The relative scatter of the latencies around their rows' corrected sums."""

    def true_ms(self, row: Row) -> float:
        scale = self.dla_scale if row.kind == "dla" else self.gpu_scale
        return max(0, scale * row.ms - self.overhead_ms * (row.ms > 0))


def fit_profiler_correction(engines: Sequence[_Engine]) -> ProfilerCorrection:
    """A robust ridge regression of each engine's latency on its rows' sums and number."""
    if not engines:
        return ProfilerCorrection()
    engines = _without_the_wildest(engines)
    times = [[row.ms for row in rows if row.ms > 0] for _, rows in engines]
    most_overhead_ms = float(np.median([min(some) for some in times]))
    design = np.array(
        [
            np.array([sum(some), sum(r.ms for r in rows if r.kind == "dla"), -len(some)]) / latency
            for some, (latency, rows) in zip(times, engines, strict=True)
        ]
    )
    first = np.array([1, 0, most_overhead_ms / 4])
    doubt = np.array([0.3, 0.04, most_overhead_ms / 2])
    weights, noise = np.ones(len(engines)), _FIRST_NOISE
    for _ in range(8):
        scaled = design * doubt * np.sqrt(weights)[:, None] / noise
        missed = (1 - design @ first) * np.sqrt(weights) / noise
        solved = np.linalg.solve(np.eye(3) + scaled.T @ scaled, scaled.T)
        fitted = first + doubt * (solved @ missed)
        errors = 1 - design @ fitted
        freedom = len(engines) - np.trace(scaled @ solved) + _FIRST_NOISE_WEIGHT
        noise = np.sqrt((weights @ errors**2 + _FIRST_NOISE_WEIGHT * _FIRST_NOISE**2) / freedom)
        weights = 1 / np.maximum(1, np.abs(errors) / (_OUTLIER * noise)) ** 3
    scale, dla_extra, overhead_ms = map(float, fitted)
    overhead_ms = min(max(overhead_ms, 0), scale * most_overhead_ms)
    return ProfilerCorrection(scale, scale + dla_extra, overhead_ms, float(noise))


def _without_the_wildest(engines: Sequence[_Engine]) -> list[_Engine]:
    """Among a handful of engines, one such would bend the first fit too far to be found out."""
    ratios = np.log([sum(row.ms for row in rows) / latency for latency, rows in engines])
    usual = np.sort(ratios)[(len(ratios) - 1) // 2]
    return [one for one, r in zip(engines, ratios, strict=True) if abs(r - usual) < np.log(_WILD)]
