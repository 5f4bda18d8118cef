"""Reading the small text files that people write, and wording messages about them."""

import codecs
import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dlasplit_spaces.errors import InputError

_MAX_BYTES = 20_000_000


def read_text(path: Path) -> str:
    """Return a file's text with Unix line ends, whichever editor and system saved it."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES // 10**6} MB. Check the path.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def plain_punctuation(text: str) -> str:
    """Remove the no-break spaces, curly quotes and code fences of text from a web page."""
    text = text.translate(str.maketrans("\xa0\u201c\u201d\u2018\u2019", " \"\"''"))
    return re.sub(r"(?m)^```\w* *$", "", text)


def known_name(text: str, known: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    """Return the known name that `text` spells in any letter case, or else `text` as it is.

    Dashes, underscores and spaces do not count, so `GPU_time` is `gpu-time`.
    """

    def bare(name: object) -> str:
        return re.sub(r"[-_\s]", "", str(name)).lower()

    spellings = {name: name for name in known} | dict(aliases or {})
    return {bare(typed): name for typed, name in spellings.items()}.get(bare(text), text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return ` Did you mean ...?` with the closest known word, or an empty string."""
    spelled = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spelled, n=1)
    return f" Did you mean {spelled[close[0]]!r}?" if close else ""


def first_few(names: Sequence[str], most: int = 3) -> str:
    """List the first few names, and say how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def count(number: int, noun: str) -> str:
    """Return a number with its noun in the singular or the plural, such as `3 layers`."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def format_duration(seconds: float) -> str:
    """Format a duration for people, such as `45 s` or `1 h 05 min`."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02d} min" if hours else f"{minutes} min"


def format_bytes(size: int) -> str:
    """Format a number of bytes for people, such as `1.5 GB`."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.{1 if size < 100 * scale else 0}f} {unit}"
    return f"{size} B"
