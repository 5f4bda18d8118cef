"""Shortening a verbose log so that it can be sent, keeping every line that our parsers read."""

import re
from collections.abc import Sequence

from dlasplit_workers.parsers.lines import message

_WANTED_LINES = 400
_MOST_LINES = 3000  # against a process that repeats a warning without end

_ABOUT_THE_RESULT = re.compile(
    r"DLA|(Dla|Gpu)Layer|Layers? ?(Running|Information|\(|:)|Total Activation|Engine generation"
)
_ABOUT_TIMING = re.compile(
    r"Timing Runner|Chose Runner|=+ Computing|Tactic|tactic|timing kernels|profiling completed"
)


def shortened(lines: Sequence[str]) -> list[str]:
    """Return a log without as many verbose lines as it takes to make it short.

    Lines on the timing of kernels go first, and then the earliest. Lines on the DLA and on the
    finished engine stay, and so do all that are not verbose.
    """
    spare = [
        index
        for index, (level, text) in enumerate(map(message, lines))
        if level == "V" and not _ABOUT_THE_RESULT.search(text)
    ]
    spare.sort(key=lambda index: not _ABOUT_TIMING.search(lines[index]))
    dropped = set(spare[: max(0, len(lines) - _WANTED_LINES)])
    return [line for index, line in enumerate(lines) if index not in dropped][-_MOST_LINES:]


def warnings_only(lines: Sequence[str]) -> list[str]:
    """Return a log without its verbose and informative lines. A crash's output is kept."""
    kept = [line for line in lines if line.strip() and message(line)[0] not in ("V", "I")]
    return kept[-_WANTED_LINES:]
