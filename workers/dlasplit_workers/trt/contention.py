"""Running an engine as it will be used: at a frame rate, beside other work, on both DLA cores.

Each engine runs in a child process of its own, as separate programs would. All of them load their
engines first, and then start at the same time.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from dlasplit_workers.board import Failure, Load, UnderLoad
from dlasplit_workers.trt.together import Reply, RunTogether

SHORT_S = 3.0
LONG_S = 8.0

_FRAMES_FOR_P99 = 300


def under_load(
    run: RunTogether, engine_request: Reply, load: Load, cores: int
) -> UnderLoad | Failure:
    """Return an engine's figures under a load, or the failure of any child.

    `engine_request` loads the engine, and `cores` is the number of DLA cores that it can run on.
    The engine first runs alone, which gives its power. If there is a background model, both then
    run together, and last the background model runs alone.
    """
    long_s = min(max(LONG_S, _FRAMES_FOR_P99 / load.fps), 4 * LONG_S) if load.fps else LONG_S
    lengths = (SHORT_S, long_s, SHORT_S) if load.beside else (long_s,)
    spans = list(pairwise(accumulate(lengths, initial=0.0)))
    requests = [{**engine_request, "fps": load.fps, "spans": spans[:2]}]
    if load.beside:
        requests.append({"engine": load.beside, "spans": spans[1:]})
    results, watts = _run_together(run, requests, metered_s=lengths[0])
    if isinstance(results, Failure):
        return results
    alone, loaded = results[0][0], results[0][-1]
    beside_kept = None
    if load.beside:
        shared, unshared = results[1]
        beside_kept = shared["fps"] / unshared["fps"]
    return UnderLoad(
        latency_ms=loaded["median_ms"],
        latency_p99_ms=loaded["p99_ms"],
        fps=loaded["fps"],
        beside_kept=beside_kept,
        both_cores_fps=_on_both_cores(run, engine_request) if cores > 1 else None,
        watts=watts,
        joules_per_frame=None if watts is None else watts / alone["fps"],
    )


def _on_both_cores(run: RunTogether, engine_request: Reply) -> float | None:
    """Return the total frame rate of one copy on each DLA core, or `None` if either fails."""
    requests = [{**engine_request, "dla_core": core, "spans": [(0, SHORT_S)]} for core in (0, 1)]
    results, _ = _run_together(run, requests)
    return None if isinstance(results, Failure) else sum(spans[0]["fps"] for spans in results)


def _run_together(
    run: RunTogether, requests: Sequence[Reply], metered_s: float = 0
) -> tuple[list[list[Reply]] | Failure, float | None]:
    """Return each child's figures for each of its spans, or the first failure, and the power."""
    replies, _, watts = run(requests, metered_s)
    return replies if isinstance(replies, Failure) else [reply["spans"] for reply in replies], watts
