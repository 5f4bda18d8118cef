"""Parsing the JSON of trtexec: `--exportProfile`, `--exportLayerInfo` and `--exportTimes`."""

import json
import math
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dlasplit_workers.parsers.layers import MALFORMED, EngineLayer, inspected_layer
from dlasplit_workers.parsers.lines import plain
from dlasplit_workers.parsers.trtexec import Profile

KEYS = re.compile(r"[\"\u201d](?:averageMs|computeMs|Layers|LayerType)[\"\u201d]\s*:")
"""Matches a key that comes near the start of each such file."""

_WARM_UP_MS = 200
_LIST = re.compile(r'"Layers"\s*:\s*\[|\[(?=\s*\{\s*")|(?=\{\s*"name"\s*:)')
_GAP = re.compile(r"[\s,]*")
_NO_NUMBER = re.compile(r'(?<=") ?: ?-?(?:nan|inf)\b')  # as C++ prints them
_SURROGATE = re.compile(r"\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
_NUMBERS = {"count", "averageMs", "percentage", "startComputeMs", "computeMs", "latencyMs"}
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class LayerList:
    """The contents of an `--exportLayerInfo` file."""

    layers: tuple[EngineLayer, ...]
    """The engine's layers. They have only names if it was built without DETAILED verbosity."""

    is_whole: bool
    """Whether the list has its end, and every entry could be read."""


@dataclass(frozen=True)
class Times:
    """The statistics of an `--exportTimes` file."""

    figures: dict[str, float]
    """The figures, under the same names as in `Trace.figures`."""


def read_exports(text: str) -> Iterator[Profile | LayerList | Times]:
    """Yield the exports in a text, which may join several files or be cut short."""
    text = _NO_NUMBER.sub(": null", text if text.isascii() else plain(text))
    position = 0
    while start := _LIST.search(text, position):
        entries, position, is_whole = _entries(text, start.end())
        if "Layers" in start[0] or any("LayerType" in _as_dict(entry) for entry in entries[:1]):
            yield _layers(entries, is_whole)
        elif times := _times(entries):
            yield times
        elif (profile := _profile(entries, is_whole and start[0] == "[")).rows:
            yield profile
        if not is_whole:
            return


def _entries(text: str, position: int) -> tuple[list[Any], int, bool]:
    """Parse a JSON list from `position` up to its end or its first fault.

    Return its entries, the position reached, and whether the list was whole.
    """
    entries: list[Any] = []
    while True:
        gap = _GAP.match(text, position)
        position = gap.end() if gap else position
        if text.startswith("]", position):
            return entries, position + 1, True
        try:
            entry, end = _DECODER.raw_decode(text, position)
            if _SURROGATE.search(text, position, end):  # half a pair cannot be printed
                whole = json.dumps(entry, ensure_ascii=False).encode(errors="replace")
                entry = json.loads(whole)
        except (ValueError, RecursionError):
            return entries, position, False
        for key in _NUMBERS & _as_dict(entry).keys():
            if isinstance(entry[key], str):
                entry[key] = _unquoted(entry[key])
        if "computeMs" in _as_dict(entry):  # there may be a million
            entry = tuple(map(entry.get, ("startComputeMs", "computeMs", "latencyMs")))
        entries.append(entry)
        position = end


def _unquoted(text: str) -> float | None:
    """Return a number that a script or a spreadsheet has saved as text, or `None`.

    A comma is a decimal one, unless it could as well mark thousands, as in `1,234`.
    """
    number = text.strip().removesuffix("ms").removesuffix("%").strip()
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number):
        return None
    try:
        return float(number.replace(",", "" if "." in number else "."))
    except ValueError:
        return None


def _layers(entries: list[Any], is_whole: bool) -> LayerList:
    layers = []
    for entry in entries:
        try:
            layers.append(
                EngineLayer(entry, "") if isinstance(entry, str) else inspected_layer(entry)
            )
        except (*MALFORMED, RecursionError):
            is_whole = False
    return LayerList(tuple(layers), is_whole)


def _profile(entries: list[Any], is_whole: bool) -> Profile:
    profile = Profile(is_whole=is_whole)
    for entry in entries:
        if "name" in _as_dict(entry) and _is_amount(entry.get("averageMs")):
            profile.rows.append((str(entry["name"]), float(entry["averageMs"])))
        elif "count" in _as_dict(entry) and _is_amount(entry["count"]):
            profile.iterations = int(entry["count"])
        else:
            profile.is_whole = False
    shares = [entry.get("percentage") for entry in entries if "name" in _as_dict(entry)]
    if all(map(_is_amount, shares)) and abs(sum(shares) - 100) > 1:
        profile.is_whole = False
    return profile


def _times(entries: list[Any]) -> Times | None:
    """Return the statistics of the timed runs, or `None` if the entries are no such runs.

    Up to TensorRT 8.4 the file begins with the warm-up, which the log's figures leave out.
    """
    runs = [entry for entry in entries if isinstance(entry, tuple) and all(map(_is_amount, entry))]
    runs = [run for run in runs if run[0] >= _WARM_UP_MS] or runs
    if not runs:
        return None
    _, device_ms, host_ms = zip(*runs, strict=True)
    return Times(
        {
            "latency_ms": float(statistics.median(device_ms)),
            "latency_mean_ms": statistics.fmean(device_ms),
            "host_latency_mean_ms": statistics.fmean(host_ms),
        }
    )


def _as_dict(entry: object) -> dict[str, Any]:
    return entry if isinstance(entry, dict) else {}


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < 1e12 and math.isfinite(value)
