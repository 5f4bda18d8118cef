"""Joining the pieces of a log's lines, where a terminal, a mail program or a forum has cut them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from dlasplit_workers.parsers.lines import has_prefix

_SAMPLE_LINES = 2000
_WIDTHS = range(40, 301)
_SPARE_WIDTH = 20
"""By how much a piece that was cut between words may be longer than any first piece."""

_Test = Callable[[str], bool]


class _Wrapping(NamedTuple):
    width: int
    cuts_words: bool
    """Whether lines are cut at the last column, as a terminal does, and not at a space."""


def unwrapped(lines: Iterable[str], is_known: _Test) -> Iterator[str]:
    """Return the lines with their pieces joined, if the first of them show that they are cut.

    `is_known` tells the lines that have no prefix, and yet are no piece of another.
    """

    def begins(line: str) -> bool:
        return not line.strip() or has_prefix(line) or is_known(line)

    rest = iter(lines)
    sample = list(itertools.islice(rest, _SAMPLE_LINES))
    whole, wrapping = itertools.chain(sample, rest), _wrapping_of(sample, begins)
    return _joined(whole, wrapping, begins) if wrapping else whole


def _wrapping_of(sample: Sequence[str], begins: _Test) -> _Wrapping | None:
    """Return how the lines are cut, if most that begin no message follow one that is full.

    One such line may be chance, so it counts only if the message is clearly unfinished.
    """
    is_start = list(map(begins, sample))
    width = max(map(_length, itertools.compress(sample, is_start)), default=0)
    if width not in _WIDTHS:
        return None
    pairs = [
        (line, following)
        for number, (line, following) in enumerate(itertools.pairwise(sample))
        if line.strip() and is_start[number] and not is_start[number + 1]
    ]
    cut = [line for line, following in pairs if _is_full(line, following, width)]
    if 2 * len(cut) < len(pairs) or not (cut[1:] or any(map(_is_unfinished, cut))):
        return None
    # A terminal's lines are shorter only where a space at the end was lost.
    spare = [width - _length(line) for line in cut]
    return _Wrapping(width, cuts_words=max(spare) <= 1 and 2 * sum(spare) < len(spare))


def _joined(lines: Iterator[str], wrapping: _Wrapping, begins: _Test) -> Iterator[str]:
    pieces = [next(lines)]
    for line in lines:
        if not begins(line) and _is_full(pieces[-1], line, wrapping.width):
            last = pieces[-1].rstrip("\r\n")
            is_in_word = wrapping.cuts_words and len(last) == wrapping.width
            pieces[-1:] = (last, line) if is_in_word else (f"{last.rstrip()} ", line.lstrip())
        else:
            yield "".join(pieces)
            pieces = [line]
    yield "".join(pieces)


def _is_full(line: str, following: str, width: int) -> bool:
    """Return whether the next line's first word would not have fitted on this one."""
    length = _length(line)
    return 0 < length <= width + _SPARE_WIDTH and length + len(following.split()[0]) >= width


def _is_unfinished(line: str) -> bool:
    return "Error" in line or sum(map(line.count, "([{")) > sum(map(line.count, ")]}"))


def _length(line: str) -> int:
    return len(line.rstrip("\r\n"))
