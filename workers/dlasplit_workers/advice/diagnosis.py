"""Finding the error that ended a run among those that follow from it, and its advice.

To add an error:

1. Add a `KnownError` to the tuple that fits it, in `dla_errors.py`, `build_errors.py` or
   `runtime_errors.py`. Match TensorRT's exact words, and give the report that you found them in.
   Make a fix that names a flag with `add` or `drop`, so that it is read against the run's flags.
2. Add its line to `tests/advice/examples.py`. A test fails for an error that has none.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dlasplit_workers.advice.build_errors import (
    BUILD_ERRORS,
    NO_IMPLEMENTATION,
    OUT_OF_MEMORY,
    VAGUE_BUILD_ERRORS,
)
from dlasplit_workers.advice.dla_errors import (
    DLA_ERRORS,
    NO_SUBGRAPH_IMPLEMENTATION,
    OBEY_AND_PREFER,
)
from dlasplit_workers.advice.known_error import KnownError
from dlasplit_workers.advice.runtime_errors import RUNTIME_ERRORS, VAGUE_RUNTIME_ERRORS
from dlasplit_workers.advice.setup import Setup

_CAUSES = (
    *(*DLA_ERRORS, *BUILD_ERRORS, *RUNTIME_ERRORS),
    *(OUT_OF_MEMORY, *NO_SUBGRAPH_IMPLEMENTATION, NO_IMPLEMENTATION, *VAGUE_BUILD_ERRORS),
)
_SURVIVABLE = (OBEY_AND_PREFER, *VAGUE_RUNTIME_ERRORS)
"""Errors after which a run goes on, so that any other error is the better explanation."""

KNOWN_ERRORS = (*_CAUSES, *_SURVIVABLE)
"""Every known error. Where a log has several, the first in this order counts."""

_CONSEQUENCE = re.compile(
    r"engine(Ptr)? != nullptr|Building engine failed|(Engine|Inference) (set up|creation) failed"
    r"|Failed to create|could not be created from|setup failed|Parsing model failed"
    r"|Failed to parse onnx|Engine deserialization failed|Got invalid engine|--- (Begin|End) node"
    r"|\(DLA validation failed\)|^Aborted|^Segmentation fault|terminate called|'NoneType'"
    r"|AttributeError: __enter__"
)

_LONGEST_LINE = 600
_MOST_ERRORS = 50
_ERRORS_AFTER_MEMORY = 3
"""The builder skips a tactic that lacks memory, so such an error counts only among the last few."""


class Diagnosis(NamedTuple):
    """The line that ended a run. If its error is not a known one, there is no advice."""

    line: str
    known: KnownError | None = None
    advice: str | None = None


def diagnose(
    errors: Sequence[str], setup: Setup, other_lines: Sequence[str] = ()
) -> Diagnosis | None:
    """Return the error that explains a run's end, or `None` if there is none.

    `other_lines` were not marked as errors, so they count only if they hold a known one.
    """
    if not (errors or other_lines):
        return None
    errors = [line[:_LONGEST_LINE] for line in errors[-_MOST_ERRORS:]]
    others = [line[:_LONGEST_LINE] for line in other_lines]
    causes = [line for line in errors if not is_consequence(line)]
    last_lines = [*others[-1:], *causes[-_ERRORS_AFTER_MEMORY:], *errors[-1:]]
    for known in _CAUSES:
        if not known.fits(setup):
            continue
        lines = last_lines if known is OUT_OF_MEMORY else [*others, *errors]
        if line := next(filter(known.matches, reversed(lines)), None):
            return Diagnosis(line, known, _advice(known, setup, errors))
    for line in causes:
        if not (is_survivable(line) or OUT_OF_MEMORY.matches(line)):
            return Diagnosis(line)
    for known in _SURVIVABLE:
        if line := next(filter(known.matches, errors), None):
            return Diagnosis(line, known, known.advice(setup))
    return Diagnosis(errors[0]) if errors else None


def is_consequence(error: str) -> bool:
    """Return whether an error is of a kind that mostly follows from an earlier one."""
    return bool(_CONSEQUENCE.search(error))


def is_survivable(error: str) -> bool:
    """Return whether an error is of a kind after which a run goes on."""
    return any(known.matches(error[:_LONGEST_LINE]) for known in _SURVIVABLE)


def _advice(known: KnownError, setup: Setup, errors: Sequence[str]) -> str:
    advice = known.advice(setup)
    if any(map(OBEY_AND_PREFER.matches, errors)):
        return f"{advice} There is a second error. {OBEY_AND_PREFER.advice(setup)}"
    return advice
