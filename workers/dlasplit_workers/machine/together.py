"""Running several child processes at once. All load their engines, and then start together."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dlasplit_workers.machine import power
from dlasplit_workers.machine.protocol import ChildResult, ChildTask, Together

_POLL_S = 0.02


def run_together(
    run: Callable[[ChildTask], ChildResult], tasks: Sequence[ChildTask], metered_s: float
) -> Together:
    """Run each task in a child of its own, and measure the power for the first `metered_s`."""
    temporary = tempfile.TemporaryDirectory(prefix="dlasplit-")
    with temporary as folder, ThreadPoolExecutor(len(tasks)) as pool:
        start_link = Path(folder, "start")
        ready_files = [Path(folder, str(index)) for index in range(len(tasks))]
        children = []
        for task, ready in zip(tasks, ready_files):
            request = {**task.request, "ready": ready, "start_link": start_link}
            children.append(pool.submit(run, task._replace(request=request)))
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
        return Together([child.result() for child in children], has_started, watts)
