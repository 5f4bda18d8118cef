"""Timing a loaded engine: first as a whole, then layer by layer."""

from __future__ import annotations

import timeit
from ctypes import byref, c_float
from typing import Any, Callable

import numpy as np
import tensorrt as trt

from .load_engine import Engine

WARM_UP_MS = 500
ROUND_MS = 150
LIMIT_MS = 10_000
STEADY = 0.005
"""The most by which the medians of three rounds in a row may differ, as a fraction."""

PROFILED_RUNS = 20


def latency(engine: Engine) -> dict[str, Any]:
    """Return the device time of single inferences, between CUDA events on the engine's stream."""
    cuda = engine.cuda
    start, end = cuda.create("cuEventCreate"), cuda.create("cuEventCreate")

    def run() -> float:
        elapsed = c_float()
        cuda.call("cuEventRecord", start, engine.stream)
        engine.enqueue()
        cuda.call("cuEventRecord", end, engine.stream)
        cuda.call("cuEventSynchronize", end)
        cuda.call("cuEventElapsedTime", byref(elapsed), start, end)
        return elapsed.value

    times = until_steady(run)
    median, p90, p99 = map(float, np.percentile(times, (50, 90, 99)))
    return {"median_ms": median, "p90_ms": p90, "p99_ms": p99, "runs": len(times)}


def until_steady(run: Callable[[], float]) -> list[float]:
    """Return the times of the first three rounds that agree, or else all within the limit."""
    _round(run, WARM_UP_MS, min_runs=2)
    rounds: list[list[float]] = []
    while len(rounds) < 3 or sum(max(sum(times), ROUND_MS) for times in rounds) < LIMIT_MS:
        rounds.append(_round(run, ROUND_MS, min_runs=5))
        medians = [float(np.median(times)) for times in rounds[-3:]]
        if len(medians) == 3 and max(medians) - min(medians) <= STEADY * min(medians):
            rounds = rounds[-3:]
            break
    else:
        print("[dlasplit] [W] The median did not settle. Is the board busy, or hot?", flush=True)
    return [ms for times in rounds for ms in times]


def _round(run: Callable[[], float], ms: float, min_runs: int) -> list[float]:
    """Return the times of runs that take `ms` in all, and of at least `min_runs`."""
    times: list[float] = []
    while ms > 0 or len(times) < min_runs:
        times.append(run())
        ms -= max(times[-1], 0.05)  # a launch takes time too, however little the device does
    return times


def packing_times(engine: Engine, ports: list[str]) -> dict[str, float | None]:
    """Return the host's time to pack the inputs in `ports`, and to unpack the outputs there."""
    given = [(t, np.ones(t.shape, np.float32)) for n, t in engine.inputs.items() if n in ports]
    made = [tensor for name, tensor in engine.outputs.items() if name in ports]
    return {
        "pack_ms": _host_ms(lambda: [t.pack(array) for t, array in given]) if given else None,
        "unpack_ms": _host_ms(lambda: [t.unpack(t.blank()) for t in made]) if made else None,
    }


def _host_ms(work: Callable[[], object]) -> float:
    return 1000 * float(np.median(timeit.repeat(work, repeat=9, number=1)))


class _Profiler(trt.IProfiler):  # type: ignore[misc]
    def __init__(self) -> None:
        trt.IProfiler.__init__(self)
        self.times: dict[str, list[float]] = {}

    def report_layer_time(self, name: str, ms: float) -> None:
        self.times.setdefault(name, []).append(ms)


def profile(engine: Engine) -> list[tuple[str, float]]:
    """Return each layer's median time, in the order of execution. This slows every later run."""
    profiler = engine.context.profiler = _Profiler()
    for _ in range(PROFILED_RUNS):
        engine.enqueue()
        engine.cuda.call("cuStreamSynchronize", engine.stream)
    # A name comes more than once in a run where layers share it.
    return [
        (name, float(np.median(times)) * max(1, round(len(times) / PROFILED_RUNS)))
        for name, times in profiler.times.items()
    ]
