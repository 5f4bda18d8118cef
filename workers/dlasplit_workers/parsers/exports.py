"""The JSON files of trtexec: `--exportProfile`, `--exportLayerInfo` and `--exportTimes`."""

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
"""Found near the start of each such file."""

_WARM_UP_MS = 200
_LIST = re.compile(r'"Layers"\s*:\s*\[|\[(?=\s*\{\s*")|(?=\{\s*"name"\s*:)')
_GAP = re.compile(r"[\s,]*")
_NO_NUMBER = re.compile(r'(?<=") ?: ?-?(?:nan|inf)\b')  # as C++ prints them
_SURROGATE = re.compile(r"\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE)
_NUMBERS = {"count", "averageMs", "percentage", "startComputeMs", "computeMs", "latencyMs"}
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class LayerList:
    layers: tuple[EngineLayer, ...]
    """From an engine built without DETAILED verbosity, they have names alone."""

    is_whole: bool


@dataclass(frozen=True)
class Times:
    figures: dict[str, float]
    """Under the names that a log's have."""


def read_exports(text: str) -> Iterator[Profile | LayerList | Times]:
    """What a text holds: several files joined, or the start of one that was cut short."""
    text = _NO_NUMBER.sub(": null", text if text.isascii() else plain(text))
    at = 0
    while start := _LIST.search(text, at):
        entries, at, is_whole = _entries(text, start.end())
        if "Layers" in start[0] or any("LayerType" in _keys(entry) for entry in entries[:1]):
            yield _layers(entries, is_whole)
        elif times := _times(entries):
            yield times
        elif (profile := _profile(entries, is_whole and start[0] == "[")).rows:
            yield profile
        if not is_whole:
            return


def _entries(text: str, at: int) -> tuple[list[Any], int, bool]:
    """A list's entries up to its end or its first fault, where that is, and which it was."""
    entries: list[Any] = []
    while True:
        gap = _GAP.match(text, at)
        at = gap.end() if gap else at
        if text.startswith("]", at):
            return entries, at + 1, True
        try:
            entry, end = _DECODER.raw_decode(text, at)
            if _SURROGATE.search(text, at, end):  # half a pair cannot be printed
                whole = json.dumps(entry, ensure_ascii=False).encode(errors="replace")
                entry = json.loads(whole)
        except (ValueError, RecursionError):
            return entries, at, False
        for key in _NUMBERS & _keys(entry).keys():
            if isinstance(entry[key], str):
                entry[key] = _unquoted(entry[key])
        if "computeMs" in _keys(entry):  # there may be a million
            entry = tuple(map(entry.get, ("startComputeMs", "computeMs", "latencyMs")))
        entries.append(entry)
        at = end


def _unquoted(text: str) -> float | None:
    """A number that a script or a spreadsheet has saved as text.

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
        if "name" in _keys(entry) and _is_amount(entry.get("averageMs")):
            profile.rows.append((str(entry["name"]), float(entry["averageMs"])))
        elif "count" in _keys(entry) and _is_amount(entry["count"]):
            profile.iterations = int(entry["count"])
        else:
            profile.is_whole = False
    shares = [entry.get("percentage") for entry in entries if "name" in _keys(entry)]
    if all(map(_is_amount, shares)) and abs(sum(shares) - 100) > 1:
        profile.is_whole = False
    return profile


def _times(entries: list[Any]) -> Times | None:
    """Up to TensorRT 8.4 the file begins with the warm-up, which the log's figures leave out."""
    runs = [one for one in entries if isinstance(one, tuple) and all(map(_is_amount, one))]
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


def _keys(entry: object) -> dict[str, Any]:
    return entry if isinstance(entry, dict) else {}


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < 1e12 and math.isfinite(value)
