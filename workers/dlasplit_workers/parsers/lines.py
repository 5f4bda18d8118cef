"""Decoding a saved log into TensorRT's messages, whatever its encoding and line prefixes."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

_LONGEST_LINE = 2**20

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]|\ufeff")
_PREFIX = re.compile(r"(?:\[[0-9/:-]+\] |)(?:\[TRT\] |)\[([VIWEF])\] ?(?:\[TRT\]|)\s*(.*)")
# As DeepStream, Polygraphy, Triton, a journal or a quotation in a forum leave it.
_OTHER_PREFIX = re.compile(
    r"[\d:.]{9,20} +\d+ +0x\w+ (INFO|WARN|ERROR) +nvinfer .{0,400}\[UID[ =]+\d+\]:"
    r"|(?!Layer\(|Name: ).{0,120}?(?:"
    r"\[([VIWEF])\]\s(?:\[TRT\]\s?)?"
    r"|\b(VERBOSE|INFO|WARNING|ERROR): ?(?:\[TRT\]:|\[Torch-TensorRT[\w ]*\] -)?"
    r"|\[TRT\](?!\s\[[VIWEF]\]):?"
    r"|\b([IWE])\d{4} [\d:.]+ \d+ logging\.cc:\d+\]"
    r"|(?=&&&& ))"
)
_PREFIX_WORDS = ("]", "VERBOSE:", "INFO:", "WARNING:", "ERROR:", "&&&& ")
"""Every other prefix has one of these, and to look for them is far quicker than to match it."""


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("dlasplit-cp1252", _as_windows_text)


def unpacked(file: io.BufferedReader) -> io.BufferedReader:
    """Return the stream, decompressed if it is a gzip file. The stream may be a pipe."""
    if file.peek(2).startswith(b"\x1f\x8b"):
        return io.BufferedReader(_Gunzipped(file))
    return file


class _Gunzipped(io.RawIOBase):
    """A decompressing stream that simply ends where its archive was cut short."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._archive = gzip.GzipFile(fileobj=file)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        with suppress(EOFError, zlib.error, gzip.BadGzipFile):
            return self._archive.readinto1(buffer)
        return 0


def text_lines(file: io.BufferedReader) -> Iterator[str]:
    """Yield decoded lines with Unix ends. A line of over a million characters comes in pieces."""
    head = file.peek(256)[:256]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = io.TextIOWrapper(file, "utf-16", "replace")
    elif 3 * head.count(0) > len(head):
        order = "le" if head[1::2].count(0) > head[::2].count(0) else "be"
        text = io.TextIOWrapper(file, f"utf-16-{order}", "replace")
    else:
        text = io.TextIOWrapper(file, "utf-8-sig", "dlasplit-cp1252")
    yield from iter(partial(text.readline, _LONGEST_LINE), "")
    text.detach()


def message(line: str) -> tuple[str, str]:
    """Return a line's severity, which is one of `VIWEF` or empty, and the text after it."""
    if "\x1b" in line or not line.isascii():
        line = plain(_COLOUR.sub("", line))
    if prefix := _PREFIX.match(line):
        level, text = prefix.groups()
        if text[3:4] == "/" and (prefix := _PREFIX.match(text)):  # trtexec's streams interleave
            level, text = prefix.groups()
        return level, text.rstrip()
    if prefix := _other_prefix(line):
        level = next(filter(None, prefix.groups()), "")
        return level[:1], line[prefix.end() :].strip()
    return "", line.strip().lstrip("># \t")


def has_prefix(line: str) -> bool:
    """Return whether a line begins as a logger's message does."""
    return bool(_PREFIX.match(line) or _other_prefix(line))


def _other_prefix(line: str) -> re.Match[str] | None:
    return _OTHER_PREFIX.match(line) if any(map(line.__contains__, _PREFIX_WORDS)) else None


def plain(text: str) -> str:
    """Undo what a forum or a word processor does to dots, quotes, dashes and spaces."""
    return text.translate(_TYPOGRAPHY)


_TYPOGRAPHY = str.maketrans(
    {"\u2026": "...", "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
    | {"\u2013": "--", "\u2014": "---", "\xa0": " "}
)
