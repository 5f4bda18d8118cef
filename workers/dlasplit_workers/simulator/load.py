"""A simulated engine's figures beside a background model, with which it shares GPU time slices.

The two constants come from one published measurement of ResNet-50 on an AGX Orin.
"""

from itertools import groupby

from dlasplit_workers.board import Load, UnderLoad
from dlasplit_workers.simulator.engine import SimulatedEngine
from dlasplit_workers.simulator.roofline import Speeds

_TIME_SLICE_MS = 1.15
"""In that measurement, three stretches of GPU work made the engine 3.47 ms slower."""

_KEPT_ON_TWO_CORES = 0.87
"""The share of its speed that a DLA core keeps while the other one runs too."""


def under_load(engine: SimulatedEngine, speeds: Speeds, load: Load) -> UnderLoad:
    """Return an engine's figures under a load.

    A stretch of GPU work waits one time slice for each that it needs, and the slowest inference
    waits for one more.
    """
    runs = groupby(engine.steps, lambda step: step.kind == "dla")
    times = [(on_dla, sum(step.ms(speeds) for step in steps)) for on_dla, steps in runs]
    alone_ms = sum(ms for _, ms in times)
    stretches = [ms for on_dla, ms in times if not on_dla]
    wait_ms = _TIME_SLICE_MS if load.has_neighbour else 0
    latency_ms = alone_ms + wait_ms * sum(max(1, ms / _TIME_SLICE_MS) for ms in stretches if ms)
    fps = min(load.fps or 1000 / latency_ms, 1000 / latency_ms)
    two_cores = 1000 / max(alone_ms / _KEPT_ON_TWO_CORES / 2, sum(stretches))
    return UnderLoad(
        latency_ms=latency_ms,
        latency_p99_ms=latency_ms + wait_ms if any(stretches) else latency_ms,
        fps=fps,
        beside_kept=1 - fps * sum(stretches) / 1000 if load.has_neighbour else None,
        both_cores_fps=two_cores if engine.subgraphs else None,
    )
