"""The child's entry point: `python launch.py TASK REQUEST_FILE REPLY_FILE`.

The reply is what the task returns, or `{"error": message, "blame": "board" | "model" | "plan"}`.
If an import fails, `module` names what was imported and `missing` says whether it is absent.
Standard output and error are the log. This file must get as far as its reply on Python 3.6.
"""

import contextlib
import ctypes
import importlib
import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """Make sure that this process ends when its parent does, and not on Ctrl-C."""
    # The parent decides what Ctrl-C means. A child that died of it would pass for a bad plan.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # This signal comes when the thread that started us ends, and that thread waits for us.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    # It misses a parent that died before now, or that stands behind a wrapper script.
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()


def _exit_when_input_closes() -> None:
    os.read(0, 1)
    os._exit(1)


def restore_priority() -> None:
    """Undo what a Ray worker hands down: it would slow the launches that are being timed."""
    with contextlib.suppress(OSError):
        score = Path("/proc/self/oom_score_adj")
        if int(score.read_text()) > 0:
            score.write_text("0")
    niceness = os.getpriority(os.PRIO_PROCESS, 0)
    if niceness > 0:
        try:
            os.setpriority(os.PRIO_PROCESS, 0, 0)
        except PermissionError:
            print(
                f"[dlasplit] [W] Running at nice {niceness}, which only root can undo. "
                "Start Ray with RAY_worker_niceness=0.",
                flush=True,
            )


def run_task(task: str, request: Any) -> Any:
    """Return the task's reply, or the reason why this Python cannot run any task."""
    if sys.version_info < (3, 8):  # noqa: UP036
        return {"blame": "board", "error": "It is older than Python 3.8. Use JetPack 5.1 or later."}
    for module in ("tensorrt", "numpy"):
        try:
            importlib.import_module(module)
        except (ImportError, OSError) as error:
            is_absent = isinstance(error, ModuleNotFoundError)
            return {"blame": "board", "error": f"{error}.", "module": module, "missing": is_absent}
    # Not by its full name: the folder that holds dlasplit holds another Python's NumPy too.
    sys.path.append(str(Path(__file__).parents[1]))
    build_engine = importlib.import_module("runner.build_engine")
    try:
        build_engine.check_version()  # the other modules need a supported one even to be imported
    except build_engine.BuildError as error:
        return {"blame": "board", "error": str(error)}
    return importlib.import_module("runner.tasks").perform(task, request)


def main() -> None:
    restore_priority()
    die_with_parent()
    task, request, reply = sys.argv[1:]
    Path(reply).write_text(json.dumps(run_task(task, json.loads(Path(request).read_text()))))


if __name__ == "__main__":
    main()
