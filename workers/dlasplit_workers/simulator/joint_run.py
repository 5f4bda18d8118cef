"""A simulated run of a deployment: each engine's rate and latencies, and the module's power."""

import functools
import json
import random
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from dlasplit_workers.board import Arrangement, EngineRun, JointRun
from dlasplit_workers.simulator.engine import SimulatedEngine
from dlasplit_workers.simulator.modules import Power
from dlasplit_workers.simulator.queues import Contention, Source, simulate
from dlasplit_workers.simulator.roofline import Speeds

CONTENTION_FILE = Path(__file__).with_name("contention.json")
"""The contention of every module, from `python -m benchmarks.contention_fit`."""

_LEAST_FRAMES = 24
_FRAMES_KEPT = 50


@functools.cache
def fitted_contention() -> Contention:
    return Contention(**json.loads(CONTENTION_FILE.read_text()))


def stretches_of(engine: SimulatedEngine, speeds: Speeds) -> list[tuple[bool, float]]:
    """Return whether each stretch of an engine is on the DLA, and its time."""
    runs = groupby(engine.steps, lambda step: step.kind == "dla")
    times = [(on_dla, sum(step.ms(speeds) for step in steps)) for on_dla, steps in runs]
    return [(on_dla, ms) for on_dla, ms in times if ms] or [(False, speeds.gpu_kernel_ms)]


def run_jointly(
    sources: Sequence[Source],
    arrangement: Arrangement,
    power: Power,
    noise: float,
    seed: int,
    least_frames: int = _LEAST_FRAMES,
) -> JointRun:
    """Run the sources as they are arranged. `noise` is the relative spread of an engine's speed."""
    draw = random.Random(seed).lognormvariate
    arranged = [
        source._replace(
            stretches=[(on_dla, ms * factor) for on_dla, ms in source.stretches],
            process=number if arrangement == "processes" else 0,
        )
        for number, source in enumerate(sources)
        for factor in [draw(0, noise)]
    ]
    trace = simulate(arranged, fitted_contention(), least_frames)
    engines = []
    for number, frames in enumerate(trace.frames):
        arrivals, finishes = np.array(frames).T
        median_ms, p99_ms = np.percentile(finishes - arrivals, (50, 99)).tolist()
        fps = trace.fps(number)
        engines.append(
            EngineRun(
                fps=min(fps, sources[number].fps or fps),
                latency_ms=median_ms,
                latency_p99_ms=p99_ms,
                frames=tuple(sorted(frames)[:_FRAMES_KEPT]),
            )
        )
    loads = [source.loads(engine.fps) for source, engine in zip(arranged, engines, strict=True)]
    active = float(np.sum(loads, axis=0) @ (power.gpu, power.dla))
    return JointRun(engines=tuple(engines), watts=power.idle + active, idle_watts=power.idle)
