"""The forms in which flags take their values."""

import re
from argparse import ArgumentTypeError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*([smhd])(?:ec|in|r)?s?\s*"


def duration(text: str) -> float:
    """Seconds, from `90`, `30m` or `1h30m`."""
    words = text.strip().lower()
    words += "s" * bool(re.fullmatch(r"[\d.]+", words))
    if words.endswith("ms") or not re.fullmatch(f"(?:{_PART})+", words):
        raise ArgumentTypeError(f"{text!r} is no duration. Write it like 90s, 30m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, words))


def fraction(text: str) -> float:
    """From `0.5` or `50%`."""
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is no fraction. Write it like 0.5 or 50%") from None


def milliseconds(text: str) -> float:
    try:
        return float(text.lower().removesuffix("ms"))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is no time. Give milliseconds, like 4.5") from None


def shape(text: str) -> tuple[str, tuple[int, ...]]:
    """An input's name and sizes, from `images=1x3x640x640` or trtexec's `images:1x3x640x640`.

    The sizes alone give the empty name, which stands for a model's only input.
    """
    found = re.fullmatch(r"(?:(.+)[=:])?\s*[\[(]?(\d+(?:\s*[xX,\u00d7]\s*\d+)*)[\])]?\s*", text)
    if not found:
        raise ArgumentTypeError(f"{text!r} is no shape. Write it like images=1x3x640x640")
    return (found[1] or "").strip(), tuple(map(int, re.findall(r"\d+", found[2])))


def spoken(seconds: float) -> str:
    """A duration as one would say it."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02d} min" if hours else f"{minutes} min"
