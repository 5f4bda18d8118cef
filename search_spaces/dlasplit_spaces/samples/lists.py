"""Text files that list samples, one path to a line.

People make these with `ls` or `find`, by hand, from a spreadsheet, or take them from darknet or
ImageNet. So a line may have quotes, labels or other columns beside its path, and a relative path
may start from one of several folders.
"""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from dlasplit_spaces.calibration_cache import resembles_cache
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.samples.kinds import FOREIGN_ENDINGS, SAMPLE_ENDINGS, is_sample
from dlasplit_spaces.steps import step
from dlasplit_spaces.text import count, read_text

_LIST_ENDINGS = (".txt", ".lst", ".list", ".csv", ".tsv")
_ENDING = "|".join(map(re.escape, sorted(SAMPLE_ENDINGS | FOREIGN_ENDINGS)))
_QUOTES = "\"'\u2018\u2019\u201c\u201d"
_UP_TO_ENDING = re.compile(rf".*?(?:{_ENDING})(?=[{_QUOTES}\s,;|]|$)", re.IGNORECASE)
_HEADING = re.compile(r"(?<![a-z])(?:(?:file|image|img) ?(?:name|path)?|path)s?(?![a-z])", re.I)
_USUAL_ENDINGS = (".jpg", ".JPEG", ".png")
"""The endings to try on a name that has none, as in the lists of ImageNet and Pascal VOC."""

_FIRST_LINES = 20


class _Line(NamedTuple):
    """A line of a list, with its number for error messages."""

    number: int
    text: str


def is_list(path: Path) -> bool:
    """Return whether a file is to be read as a list of samples. A calibration cache never is."""
    if is_sample(path) or not path.is_file() or resembles_cache(path):
        return False
    return path.suffix.lower() in _LIST_ENDINGS or names_samples(path)


def names_samples(path: Path) -> bool:
    """Return whether a file begins with paths of samples, unlike labels in text, JSON or XML."""
    lines = [line.text for line in _lines(path)[:_FIRST_LINES]]
    is_plain = bool(lines) and not lines[0].startswith(("{", "[", "<")) and "\0" not in lines[0]
    return is_plain and any(_UP_TO_ENDING.match(line[:1000]) for line in lines)


def read_list(path: Path) -> list[Path]:
    """Return the files and folders that a list names. Every one of them must exist."""
    lines = _lines(path)
    bases = _bases(path)
    # One folder serves the whole list, so that a missing file is not replaced by a namesake.
    base = max(bases, key=lambda base: sum(bool(_find(ln, base)) for ln in lines[:_FIRST_LINES]))
    if lines and _is_heading(lines[0]) and not _find(lines[0], base):
        del lines[0]
    if not lines:
        raise InputError(f"{path} lists no files. Write the path of one sample on each line.")
    with step(f"Finding the files of {path.name}", "file", len(lines)) as finding:
        found = [_find(line, base) for line in finding.counting(lines)]
    if missing := [line for line, file in zip(lines, found, strict=True) if not file]:
        others = f" Of {count(len(lines), 'line')}, {len(missing):,} lead to no file."
        raise InputError(
            f"{path}, line {missing[0].number}: there is no file {missing[0].text[:200]!r}."
            f"{others if missing[1:] else ''} Correct or remove the line. A path is absolute, "
            f"or starts from {base.absolute()}."
        )
    return [file for file in found if file]


def _lines(path: Path) -> list[_Line]:
    """Return a list's lines, without blank lines, empty table rows and comments."""
    stripped = (line.strip().lstrip("\ufeff") for line in read_text(path).split("\n"))
    return [
        _Line(number, text)
        for number, text in enumerate(stripped, start=1)
        if text.strip(',;\t "') and not re.match(r"#|//\s|```|sep=.$", text)
    ]


def _is_heading(line: _Line) -> bool:
    is_path = "/" in line.text or _UP_TO_ENDING.match(line.text[:1000])
    return not is_path and bool(_HEADING.search(line.text)) and not re.search(r"\d", line.text)


def _bases(path: Path) -> Sequence[Path]:
    """Return the folders that relative paths may start from, the likeliest first.

    darknet's `data/train.txt` names `data/obj/1.jpg`, and ImageNet's `val.txt` files in `val/`.
    """
    folder = path.parent
    above = path.resolve().parents
    return [folder, Path(), *above[:3], folder / path.stem, folder / "images"]


def _find(line: _Line, base: Path) -> Path | None:
    """Return the existing file that a line names, if any, with relative paths taken from `base`."""
    for name in _readings(line.text[:4096]):
        plain = unquote(urlsplit(name).path) if name.startswith("file:///") else name
        unix = plain.replace("\\ ", " ").replace("\\", "/")
        # macOS writes an accent as a character of its own, in lists and in the names of files.
        composed, apart = unicodedata.normalize("NFC", unix), unicodedata.normalize("NFD", unix)
        for spelling in dict.fromkeys((plain, unix, composed, apart)):
            # Unlike pathlib, these take a name that is too long, or an unknown `~user`, as absent.
            file = base / os.path.expanduser(spelling)  # noqa: PTH111
            if spelling and os.path.exists(file):  # noqa: PTH110
                return file
    return None


def _readings(text: str) -> list[str]:
    """Return the candidates for the path in a line, from the whole line down to one column."""
    readings = [text]
    if up_to_ending := _UP_TO_ENDING.match(text):
        start = up_to_ending[0]
        readings += [start, re.split(r"[\t,;|]", start)[-1], re.sub(r"^(?:[-*]|\d+)\s+", "", start)]
    else:
        bare = re.sub(r"\s+#.*|[\s,;]+-?\d+$", "", text).strip(_QUOTES)
        readings += [bare, *(bare + ending for ending in _USUAL_ENDINGS)]
    return [reading.strip().strip(_QUOTES).strip() for reading in readings]
