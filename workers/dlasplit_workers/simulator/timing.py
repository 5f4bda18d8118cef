"""A simulated timing and profile: an engine's true times, with noise and profiler overhead."""

import math
import random

from dlasplit_workers.board import Row, Timing
from dlasplit_workers.simulator.engine import SimulatedEngine
from dlasplit_workers.simulator.roofline import Speeds

_RUNS = 100
_P90, _P99 = 1.28, 2.33  # of a normal distribution, in standard deviations

_ROW_NOISE = 2  # relative to the noise of the whole engine, since a row is short
_ROW_OVERHEAD_MS = 0.002
_LEAST_OVERSTATEMENT = 1.03


def time_engine(
    engine: SimulatedEngine, speeds: Speeds, noise: float, seed: int
) -> tuple[Timing, tuple[Row, ...]]:
    """Return an unprofiled timing, and the rows of a profiled run, which add up to more."""
    draw = random.Random(seed).lognormvariate
    true_ms = [step.ms(speeds) for step in engine.steps]
    median_ms = sum(true_ms) * draw(0, noise)
    timing = Timing(
        median_ms=median_ms,
        p90_ms=median_ms * math.exp(_P90 * noise),
        p99_ms=median_ms * math.exp(_P99 * noise),
        runs=_RUNS,
    )
    row_ms = [ms * draw(0, _ROW_NOISE * noise) for ms in true_ms]
    slowdown = _LEAST_OVERSTATEMENT * max(1, median_ms / (sum(row_ms) or 1))
    rows = (
        Row(step.name, ms * slowdown + _ROW_OVERHEAD_MS, step.kind, step.nodes, step.tensor)
        for step, ms in zip(engine.steps, row_ms, strict=True)
    )
    return timing, tuple(rows)
