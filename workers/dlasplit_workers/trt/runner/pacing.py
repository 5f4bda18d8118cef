"""Running a loaded engine by the wall clock, in step with other processes."""

from __future__ import annotations

import os
import time
from pathlib import Path

import numpy as np

from .load_engine import Engine

_POLL_S = 0.005


def wait_for_start(ready: Path, start_link: Path) -> float | None:
    """Tell the parent that the engine is loaded, and return the time at which all start.

    The parent makes `start_link` a symbolic link to that time on the monotonic clock. If another
    child has failed, the link is to `never`, and `None` is returned.
    """
    ready.touch()
    while not start_link.is_symlink():
        time.sleep(_POLL_S)
    start = os.readlink(start_link)
    return None if start == "never" else float(start)


def run_frames(engine: Engine, start: float, end: float, fps: float | None) -> dict[str, float]:
    """Run frames from `start` to `end`, and return their latency and rate.

    Without `fps` the frames run back to back. A late frame is not made up for. Times are by the
    wall clock, since CUDA's events would miss the wait for a GPU that another process holds.
    """
    seconds: list[float] = []
    due = start = max(start, time.monotonic())
    while due < end or not seconds:
        if (early := due - time.monotonic()) > 0:
            time.sleep(early)
        began = time.monotonic()
        engine.enqueue()
        engine.cuda.call("cuStreamSynchronize", engine.stream)
        ended = time.monotonic()
        seconds.append(ended - began)
        due = max(due + 1 / fps, ended) if fps else ended
    median, p99 = map(float, np.percentile(seconds, (50, 99)))
    return {"median_ms": 1000 * median, "p99_ms": 1000 * p99, "fps": len(seconds) / (due - start)}
