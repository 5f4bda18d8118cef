"""Running several child processes at once. All load their engines, and then start together."""

import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from dlasplit_workers.board import Failure
from dlasplit_workers.trt import power

Reply = dict[str, Any]
Run = Callable[[Reply], Reply | Failure]
"""A function that has a child perform a task which waits for a common start."""

_POLL_S = 0.02


class Together(NamedTuple):
    """What came of running children together."""

    replies: list[Reply] | Failure
    """Each child's reply, or the first failure."""

    has_started: bool
    """Whether every child had loaded its engines."""

    watts: float | None


def run_together(run: Run, requests: Sequence[Reply], metered_s: float = 0) -> Together:
    """Run each request in a child of its own, and measure the power for the first `metered_s`."""
    with (
        tempfile.TemporaryDirectory(prefix="dlasplit-") as folder,
        ThreadPoolExecutor(len(requests)) as pool,
    ):
        start_link = Path(folder, "start")
        ready_files = [Path(folder, str(index)) for index in range(len(requests))]
        children = [
            pool.submit(run, {**request, "ready": str(ready), "start_link": str(start_link)})
            for request, ready in zip(requests, ready_files, strict=True)
        ]
        start = "never"
        try:
            while not any(child.done() for child in children):
                if all(ready.exists() for ready in ready_files):
                    start = str(time.monotonic() + 2 * _POLL_S)
                    break
                time.sleep(_POLL_S)
        finally:
            start_link.symlink_to(start)  # unlike a file, it is whole as soon as it exists
        has_started = start != "never"
        watts = power.mean_watts(metered_s) if metered_s and has_started else None
        results = [child.result() for child in children]
    failure = next((result for result in results if isinstance(result, Failure)), None)
    replies = [result for result in results if not isinstance(result, Failure)]
    return Together(failure or replies, has_started, watts)
