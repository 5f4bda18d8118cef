"""Quoting users' layer and tensor names as literals of other languages."""

import re

_PLAIN = set(range(0x20, 0x7F)) - set(b'"\\?')  # question marks could make trigraphs

_KEY_FILE_ESCAPES = {"\\": r"\\", ";": r"\;", "\n": r"\n", "\r": r"\r", "\t": r"\t", " ": r"\s"}


def c_string(text: str) -> str:
    """Return a string literal that both C++ and protobuf's text format read as `text`."""
    return '"' + "".join(chr(b) if b in _PLAIN else f"\\{b:03o}" for b in text.encode()) + '"'


def key_file_item(text: str) -> str:
    """Escape a text for use as one item of a list in a GLib key file."""
    return re.sub(r"[\\;\n\r\t]|^ ", lambda found: _KEY_FILE_ESCAPES[found[0]], text)
