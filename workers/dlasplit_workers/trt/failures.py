"""Classifying what went wrong in a child process, and whether the plan is the cause."""

import re
import signal
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.graph.records import Graph
from dlasplit_workers.advice.build_errors import OUT_OF_MEMORY
from dlasplit_workers.advice.diagnosis import diagnose, is_consequence
from dlasplit_workers.advice.setup import trial_setup
from dlasplit_workers.board import Failure
from dlasplit_workers.machine.protocol import ChildResult
from dlasplit_workers.parsers.log import read_log

_FROM_OUTSIDE = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP)
_LONGEST_LINE = 500


def raise_unless_caused_by_plan(result: ChildResult) -> None:
    """Raise if the child ended in a way that it would have with any other plan too."""
    reply = result.reply or {}
    if reply.get("blame") == "model":
        raise InputError(
            f"{reply['error']} Export the model with operators that this TensorRT supports, or in "
            "another opset, or cut that part off. For a plugin of your own, give --plugin its "
            "library."
        )
    if reply.get("blame") == "board":
        raise RunError(reply["error"])
    if result.reply is None and result.status in _FROM_OUTSIDE:
        raise RunError(
            f"TensorRT's process {_how_it_ended(result)} from outside. Resume the search."
        )


def classify_failure(
    step: Literal["build", "run"],
    result: ChildResult,
    log: Path,
    graph: Graph,
    timeout_s: float,
    max_s: float | None = None,
) -> Failure:
    """Return the failure of a step that ran under the time limits `timeout_s` and `max_s`."""
    if result.overrun:
        return Failure("timed-out", _why_stopped(step, result, timeout_s, max_s))
    logged = read_log(_output(result, log))
    errors, setup = logged.errors, trial_setup(logged)
    if result.reply is None and result.status == -signal.SIGKILL:
        return Failure("out-of-memory", f"Linux killed the {step}. {OUT_OF_MEMORY.advice(setup)}")
    last_error = result.reply["error"] if result.reply else describe_ending(result, log)
    found = diagnose([*errors, last_error], setup)
    assert found
    advice = f" {found.advice}" if found.advice else ""
    if found.known is OUT_OF_MEMORY:
        return Failure("out-of-memory", f"The {step} failed: {_sentence(found.line)}{advice}")
    if result.reply is None:
        return Failure("crashed", f"The {step} crashed: {last_error}{advice}")
    causes = [error for error in errors if not is_consequence(error)] or [last_error]
    line = found.line if found.known else causes[-1]
    return Failure(
        "build-failed" if step == "build" else "run-failed",
        f"The {step} failed: {_sentence(line)}{advice}",
        _nodes_named_in([line, *causes[-3:]], graph),
    )


def _sentence(line: str) -> str:
    return f"{line[:_LONGEST_LINE].rstrip('.')}."


def _why_stopped(step: str, result: ChildResult, timeout_s: float, max_s: float | None) -> str:
    if result.overrun == "silence":
        return (
            f"The build was stopped because TensorRT showed no progress for {timeout_s:g} s. "
            "If it was still working, give a --build-timeout that covers the whole build."
        )
    if result.overrun == "maximum":
        return (
            f"The build was stopped after {max_s:g} s, although TensorRT was still working. "
            "Give a longer --build-timeout if this model needs it."
        )
    stopped = f"The {step} was stopped after {timeout_s:g} s."
    if step == "build":
        return f"{stopped} Raise --build-timeout if this model needs longer."
    return stopped


def describe_ending(result: ChildResult, log: Path) -> str:
    """Describe how a child that gave no reply ended, with the last lines of its output."""
    tail = " ".join(deque(filter(None, map(str.strip, _output(result, log))), maxlen=2))
    after_output = f', after "{tail[-_LONGEST_LINE:]}"' if tail else ""
    return f"it {_how_it_ended(result)}{after_output}."


def _output(result: ChildResult, log: Path) -> Iterator[str]:
    """Yield the lines that this child added to the log."""
    with log.open("rb") as lines:
        lines.seek(result.log_start)
        yield from (line.decode(errors="replace") for line in lines)


def _how_it_ended(result: ChildResult) -> str:
    if result.overrun:
        return "hung"
    if result.status >= 0:
        return f"exited with status {result.status}"
    return f"got signal {-result.status} ({signal.strsignal(-result.status)})"


def _nodes_named_in(errors: list[str], graph: Graph) -> tuple[str, ...]:
    """Return the nodes that errors name. A node called `4` is not meant by `Error Code 4`."""
    text = "\n".join(re.sub(r"^.*?Error Code \d+: [\w ]+\(", "", error) for error in errors)
    return tuple(
        name
        for name in graph.named
        if name in text and re.search(rf"(?<![\w/]){re.escape(name)}(?![\w/]|\.\w)", text)
    )
