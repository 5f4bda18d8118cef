"""Keeping a verbose log short enough to send, with every line that a parser of ours reads."""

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
    """The log as it is, if it is short. A long one loses verbose lines until it is short.

    Those on the timing of kernels go first, and then the earliest. Those on the DLA and on the
    finished engine stay, and so do all that are not verbose.
    """
    spare = [
        place
        for place, (level, text) in enumerate(map(message, lines))
        if level == "V" and not _ABOUT_THE_RESULT.search(text)
    ]
    spare.sort(key=lambda place: not _ABOUT_TIMING.search(lines[place]))
    dropped = set(spare[: max(0, len(lines) - _WANTED_LINES)])
    return [line for place, line in enumerate(lines) if place not in dropped][-_MOST_LINES:]


def warnings_only(lines: Sequence[str]) -> list[str]:
    """Without the verbose and informative lines. A crash's words have no level, and stay."""
    kept = [line for line in lines if line.strip() and message(line)[0] not in ("V", "I")]
    return kept[-_WANTED_LINES:]
