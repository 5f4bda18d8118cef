"""Run all the engines of a deployment together, and print the rates that they keep.

    python3 run_deployment.py [--seconds 10] [--json]

It reads the deployment.json beside it, and runs each engine on random inputs that are already on
the device. The exit status is 3 if a model misses its rate or its deadline. It needs TensorRT 8.5
or later, NumPy and the CUDA driver.
"""

from __future__ import annotations

import argparse
import importlib
import itertools
import json
import multiprocessing
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

WARM_UP_S = 0.5
RATE_TOLERANCE = 0.01
"""The share by which a measured rate may fall short of the one that was asked for."""

_FRAMES_KEPT = 50
_BUNDLE = Path(__file__).parent
_barrier: Any = None


def run_on_noise(engine: Any) -> None:
    """Run once on random inputs. Zeros would draw less power, and so allow higher clocks."""
    rng = np.random.RandomState(0)
    inputs = {}
    for name, tensor in engine.inputs.items():
        if tensor.dtype.kind == "f" or tensor.scale:
            inputs[name] = rng.random_sample(tensor.shape)
        else:
            inputs[name] = np.zeros(tensor.shape, tensor.dtype)
    engine.infer(inputs)


def play(
    engines: Sequence[tuple[Sequence[Any], float | None]], start: float, seconds: float
) -> list[dict[str, Any]]:
    """Run engines from `start` on the monotonic clock, and return the figures of each.

    Each engine comes as its loaded copies and its frame rate. Every copy gets a thread.
    """
    end = start + WARM_UP_S + seconds
    with ThreadPoolExecutor(sum(len(copies) for copies, _ in engines)) as pool:
        running = []
        for copies, fps in engines:
            numbers = itertools.count()
            running.append([pool.submit(_frames, one, numbers, fps, start, end) for one in copies])
        return [_figures([frame for one in ones for frame in one.result()]) for ones in running]


def _frames(
    engine: Any, numbers: Iterator[int], fps: float | None, start: float, end: float
) -> list[tuple[float, float]]:
    """Run one copy until `end`, and return each frame's arrival and finish, in ms from `start`.

    At a frame rate, frames arrive on time however late the earlier ones are. Without one, the next
    arrives when this copy is free. Times are by the wall clock, so that they hold every wait.
    """
    engine.cuda.enter()
    frames: list[tuple[float, float]] = []
    while (now := time.monotonic()) < end or len(frames) < 2:
        arrival = start + next(numbers) / fps if fps else max(now, start)
        if arrival > now:
            time.sleep(arrival - now)
        engine.enqueue()
        engine.cuda.call("cuStreamSynchronize", engine.stream)
        frames.append((1000 * (arrival - start), 1000 * (time.monotonic() - start)))
    return frames


def _figures(frames: list[tuple[float, float]]) -> dict[str, Any]:
    frames.sort()
    counted = [frame for frame in frames if frame[0] >= 1000 * WARM_UP_S]
    arrivals, finishes = np.array(counted if len(counted) > 1 else frames).T
    median, p99 = np.percentile(finishes - arrivals, (50, 99)).tolist()
    return {
        "fps": 1000 * (len(finishes) - 1) / float(np.ptp(finishes)),
        "latency_ms": median,
        "latency_p99_ms": p99,
        "frames": list(zip(arrivals.tolist(), finishes.tolist()))[:_FRAMES_KEPT],
    }


def _set_barrier(barrier: Any) -> None:
    global _barrier
    _barrier = barrier


def _run_process(entries: list[dict[str, Any]], seconds: float) -> list[dict[str, Any]]:
    """Load some of the deployment's engines, wait for the other processes, and run them."""
    with ExitStack() as stack:
        try:
            loader = importlib.import_module("load_engine")
            engines = []
            for entry in entries:
                path, core = _BUNDLE / entry["file"], entry["dla_core"] or 0
                copies = [
                    stack.enter_context(loader.Engine(path, core)) for _ in range(entry["copies"])
                ]
                for copy in copies:
                    run_on_noise(copy)
                engines.append((copies, entry["fps"]))
        except BaseException:
            _barrier.abort()
            raise
        _barrier.wait()
        return play(engines, time.monotonic(), seconds)


def run(deployment: dict[str, Any], seconds: float) -> list[dict[str, Any]]:
    """Run the engines of a deployment.json as it arranges them, and return their figures."""
    entries = deployment["engines"]
    groups = [entries] if deployment["arrangement"] == "threads" else [[one] for one in entries]
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(len(groups))
    with ProcessPoolExecutor(len(groups), context, _set_barrier, (barrier,)) as pool:
        running = [pool.submit(_run_process, group, seconds) for group in groups]
    # A process that fails to load breaks the barrier, and its own error is the one to show.
    for process in sorted(running, key=lambda one: "Barrier" in repr(one.exception())):
        process.result()
    return [figures for process in running for figures in process.result()]


def _misses(deployment: dict[str, Any], rows: list[dict[str, Any]]) -> Iterator[str]:
    for model in deployment["models"]:
        own = [row for row in rows if row["model"] == model["name"]]
        if sum(row["fps"] for row in own) < (1 - RATE_TOLERANCE) * (model["fps"] or 0):
            yield f"{model['name']} misses its rate of {model['fps']:g} frames a second."
        elif max(row["latency_p99_ms"] for row in own) > (model["deadline_ms"] or np.inf):
            yield f"{model['name']} misses its deadline of {model['deadline_ms']:g} ms."


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a deployment, and print its rates.")
    parser.add_argument("--seconds", type=float, default=10, help="how long (default 10)")
    parser.add_argument("--json", action="store_true", help="print the rates as one object")
    arguments = parser.parse_args()
    if not 0 < arguments.seconds < np.inf:
        parser.error("--seconds must be above 0")
    try:
        deployment = json.loads((_BUNDLE / "deployment.json").read_bytes())
        for file in (Path(entry["file"]) for entry in deployment["engines"]):
            if not (_BUNDLE / file).exists():
                raise FileNotFoundError(
                    f"There is no {file}. Run `python3 {file.parent}/build_engine.py --out {file}`."
                )
        measured = run(deployment, arguments.seconds)
    except (RuntimeError, OSError, ValueError, ImportError) as error:
        sys.exit(f"run_deployment.py: {error}")
    per_frame = {model["name"]: model["images_per_frame"] for model in deployment["models"]}
    rows = [
        {
            **{key: entry[key] for key in ("model", "dla_core", "copies", "batch")},
            "fps": figures["fps"] * entry["batch"] / per_frame[entry["model"]],
            "latency_p99_ms": figures["latency_p99_ms"],
        }
        for entry, figures in zip(deployment["engines"], measured)
    ]
    throughput = sum(row["fps"] * per_frame[row["model"]] for row in rows)
    if arguments.json:
        print(json.dumps({"throughput_fps": throughput, "engines": rows}))
    else:
        for row in rows:
            where = "the GPU" if row["dla_core"] is None else f"DLA core {row['dla_core']}"
            print(
                f"{row['model']} on {where}: {row['fps']:.1f} frames a second, "
                f"p99 {row['latency_p99_ms']:.2f} ms"
            )
        print(f"In all, {throughput:.1f} images a second.")
    if misses := list(_misses(deployment, rows)):
        print(*misses, sep="\n", file=sys.stderr)
        sys.exit(3)


if __name__ == "__main__":
    main()
