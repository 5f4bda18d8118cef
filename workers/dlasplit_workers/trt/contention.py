"""Running an engine as it will be used: at a frame rate, beside other work, on both DLA cores.

Each engine runs in a child of its own, as separate programs would, and all start on one cue.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from dlasplit_workers.board import Failure, Load, UnderLoad
from dlasplit_workers.trt import power

Reply = dict[str, Any]
Run = Callable[[Reply], Reply | Failure]
"""Has a child perform the runner's `loop` task."""

SHORT_S = 3.0
LONG_S = 8.0

_FRAMES_FOR_P99 = 300
_POLL_S = 0.02


def under_load(run: Run, ours: Reply, load: Load, cores: int) -> UnderLoad | Failure:
    """`ours` is the request that loads the engine, and `cores` the number that it can run on.

    It runs alone, which tells its power. Then both run, and then the other model alone.
    """
    long_s = min(max(LONG_S, _FRAMES_FOR_P99 / load.fps), 4 * LONG_S) if load.fps else LONG_S
    lengths = (SHORT_S, long_s, SHORT_S) if load.beside else (long_s,)
    spans = list(pairwise(accumulate(lengths, initial=0.0)))
    parts = [{**ours, "fps": load.fps, "spans": spans[:2]}]
    if load.beside:
        parts.append({"engine": str(load.beside), "spans": spans[1:]})
    played, watts = _together(run, parts, metered_s=lengths[0])
    if isinstance(played, Failure):
        return played
    alone, loaded = played[0][0], played[0][-1]
    return UnderLoad(
        latency_ms=loaded["median_ms"],
        latency_p99_ms=loaded["p99_ms"],
        fps=loaded["fps"],
        beside_kept=played[1][0]["fps"] / played[1][1]["fps"] if load.beside else None,
        both_cores_fps=_on_both_cores(run, ours) if cores > 1 else None,
        watts=watts,
        joules_per_frame=watts and watts / alone["fps"],
    )


def _on_both_cores(run: Run, ours: Reply) -> float | None:
    parts = [{**ours, "dla_core": core, "spans": [(0, SHORT_S)]} for core in (0, 1)]
    played, _ = _together(run, parts)
    return None if isinstance(played, Failure) else sum(spans[0]["fps"] for spans in played)


def _together(
    run: Run, parts: Sequence[Reply], metered_s: float = 0
) -> tuple[list[list[Reply]] | Failure, float | None]:
    """What each part did in each of its spans, and the power in the first `metered_s`."""
    with (
        tempfile.TemporaryDirectory(prefix="dlasplit-") as folder,
        ThreadPoolExecutor(len(parts)) as pool,
    ):
        cue, readies = Path(folder, "cue"), [Path(folder, str(at)) for at in range(len(parts))]
        children = [
            pool.submit(run, {**part, "ready": str(ready), "cue": str(cue)})
            for part, ready in zip(parts, readies, strict=True)
        ]
        start = "never"
        try:
            while not any(child.done() for child in children):
                if all(ready.exists() for ready in readies):
                    start = str(time.monotonic() + 2 * _POLL_S)
                    break
                time.sleep(_POLL_S)
        finally:
            cue.symlink_to(start)  # unlike a file, it is whole as soon as it exists
        watts = power.mean_watts(metered_s) if metered_s and start != "never" else None
        replies = [child.result() for child in children]
    spans = [reply["spans"] for reply in replies if not isinstance(reply, Failure)]
    return next((reply for reply in replies if isinstance(reply, Failure)), spans), watts
