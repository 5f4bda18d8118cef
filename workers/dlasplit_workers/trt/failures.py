"""Naming what went wrong in a child, and whether the plan is to blame."""

import re
import shutil
import signal
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from dlasplit_spaces.errors import InputError, Outage, RunError
from dlasplit_spaces.graph.records import Graph
from dlasplit_workers.board import Failure
from dlasplit_workers.parsers.log import read_log
from dlasplit_workers.trt.subprocesses import ChildResult

_OUT_OF_MEMORY = re.compile(
    r"out[ _]?of[ _]?memory|bad_alloc|could not be allocated|NvMapMemAlloc.*error 12", re.IGNORECASE
)
_FREE_MEMORY = "Free some memory, or lower the workspace limit."
_FROM_OUTSIDE = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP)
_FULL_BYTES = 1 << 20
_LONGEST_LINE = 500


def raise_unless_plans_fault(ending: ChildResult, folder: Path) -> None:
    """Raise for an ending that any other plan would have met as well."""
    reply = ending.reply or {}
    if reply.get("blame") == "model":
        raise InputError(
            f"{reply['error']} Export the model with an opset and operators that this TensorRT "
            "supports, or cut that part off."
        )
    if shutil.disk_usage(folder).free < _FULL_BYTES:
        raise Outage(f"The disk that holds {folder} is full. Free some space, then resume.")
    if reply.get("blame") == "board":
        raise RunError(reply["error"])
    if ending.reply is None and ending.status in _FROM_OUTSIDE:
        raise RunError(f"TensorRT's process {_how(ending)} from outside. Resume the search.")


def name_failure(
    step: Literal["build", "run"],
    ending: ChildResult,
    log: Path,
    graph: Graph,
    timeout_s: float,
    max_s: float | None = None,
) -> Failure:
    """The failure of a step that ran under the time limits `timeout_s` and `max_s`."""
    if ending.timed_out:
        return Failure("timed-out", _why_stopped(step, ending, timeout_s, max_s))
    if ending.reply is None and ending.status == -signal.SIGKILL:
        message = f"The {step} was killed, as Linux does when memory runs out. {_FREE_MEMORY}"
        return Failure("out-of-memory", message)
    errors = read_log(_output(ending, log)).errors
    words = ending.reply["error"] if ending.reply else last_words(ending, log)
    # The builder also logs such errors for single tactics that it then skips: take the last few.
    if lack := next(filter(_OUT_OF_MEMORY.search, [*errors[-3:], words]), None):
        cause = lack[:_LONGEST_LINE].rstrip(".")
        return Failure("out-of-memory", f"The {step} ran out of memory: {cause}. {_FREE_MEMORY}")
    if ending.reply is None:
        return Failure("crashed", f"The {step} crashed: {words}")
    # The last error only says that there is no engine.
    causes = [error for error in errors if "engine != nullptr" not in error] or [words]
    message = f"The {step} failed: {causes[-1][:_LONGEST_LINE]}"
    kind: Literal["build-failed", "run-failed"] = (
        "build-failed" if step == "build" else "run-failed"
    )
    return Failure(kind, message, _blamed(causes[-3:], graph))


def _why_stopped(step: str, ending: ChildResult, timeout_s: float, max_s: float | None) -> str:
    if ending.overrun == "silence":
        return (
            f"The build was stopped because TensorRT showed no progress for {timeout_s:g} s. "
            "If it was still working, give a --build-timeout that covers the whole build."
        )
    if ending.overrun == "maximum":
        return (
            f"The build was stopped after {max_s:g} s, although TensorRT was still working. "
            "Give a longer --build-timeout if this model needs it."
        )
    stopped = f"The {step} was stopped after {timeout_s:g} s."
    if step == "build":
        return f"{stopped} Raise --build-timeout if this model needs longer."
    return stopped


def last_words(ending: ChildResult, log: Path) -> str:
    """How a child that gave no reply ended, and the last that it said."""
    tail = " ".join(deque(filter(None, map(str.strip, _output(ending, log))), maxlen=2))
    said = f', after "{tail[-_LONGEST_LINE:]}"' if tail else ""
    return f"it {_how(ending)}{said}."


def _output(ending: ChildResult, log: Path) -> Iterator[str]:
    with log.open("rb") as lines:
        lines.seek(ending.log_start)
        yield from (line.decode(errors="replace") for line in lines)


def _how(ending: ChildResult) -> str:
    if ending.timed_out:
        return "hung"
    if ending.status >= 0:
        return f"exited with status {ending.status}"
    return f"got signal {-ending.status} ({signal.strsignal(-ending.status)})"


def _blamed(errors: list[str], graph: Graph) -> tuple[str, ...]:
    """The nodes that errors name. A node called `4` is not meant by `Error Code 4`."""
    text = "\n".join(re.sub(r"^.*?Error Code \d+: [\w ]+\(", "", error) for error in errors)
    return tuple(
        name
        for name in graph.named
        if name in text and re.search(rf"(?<![\w/]){re.escape(name)}(?![\w/]|\.\w)", text)
    )
