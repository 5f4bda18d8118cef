"""Pairing the files that describe the same run, such as a build log and its profile."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from dlasplit_workers.parsers.exports import LayerList
from dlasplit_workers.parsers.log import BuildLog
from dlasplit_workers.parsers.names import members_in_legacy_name
from dlasplit_workers.parsers.trtexec import Profile

_MOST_CANDIDATES = 50


@dataclass
class Source:
    """All that is known of one run, from one file or several."""

    files: list[str]
    log: BuildLog | None = None
    profile: Profile | None = None
    layers: LayerList | None = None
    figures: dict[str, float] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)

    is_assumed: bool = False
    """True if the files were joined only because nothing spoke against it."""

    @property
    def names(self) -> list[str]:
        """The engine's layers in the order of execution, as far as any file lists them."""
        if self.profile:
            return [name for name, _ in self.profile.rows]
        return [layer.name for layer in self.layers.layers] if self.layers else []


class _Match(IntEnum):
    """The strength of the evidence that two sources describe one run."""

    NONE = 0
    POSSIBLE = 1
    AGREES = 2
    EXPORTED = 3


def add_runs(runs: list[Source], sources: Sequence[Source]) -> None:
    """Join each of one file's sources to the earlier run that it completes best, or append it."""
    earlier = list(reversed(runs[-_MOST_CANDIDATES:]))
    for source in sources:
        matches = [_match(run, source) for run in earlier]
        if best := max(matches, default=_Match.NONE):
            run = earlier.pop(matches.index(best))
            _join(run, source)
            run.is_assumed |= best == _Match.POSSIBLE
        else:
            runs.append(source)


def _match(a: Source, b: Source) -> _Match:
    if _are_two_runs(a, b):
        return _Match.NONE
    ours, theirs = _layer_names(a), _layer_names(b)
    if ours and theirs and 2 * len(ours & theirs) <= min(len(ours), len(theirs)):
        return _Match.NONE
    if _contradicts(a, b) or _contradicts(b, a):
        return _Match.NONE
    if _exported(a, b) or _exported(b, a):
        return _Match.EXPORTED
    are_timed = "latency_ms" in a.figures and "latency_ms" in b.figures
    return _Match.AGREES if (ours and theirs) or are_timed else _Match.POSSIBLE


def _are_two_runs(a: Source, b: Source) -> bool:
    """Whether the sources are of kinds that cannot belong to one run."""
    if _is_build(a) and _is_build(b):
        return True
    if any(source.log and source.log.trace.verdict == "failed" for source in (a, b)):
        return True
    if len({source.facts["tensorrt"] for source in (a, b) if "tensorrt" in source.facts}) > 1:
        return True
    # A JSON file may repeat what its own log prints. Two of a kind are two runs.
    of_a_kind = bool(a.log) == bool(b.log) or len(a.files) > 1
    are_timed = "latency_ms" in a.figures and "latency_ms" in b.figures
    return of_a_kind and bool(are_timed or (a.profile and b.profile) or (a.layers and b.layers))


def _contradicts(a: Source, b: Source) -> bool:
    """Whether `b` disagrees with `a` in its times, or has names of TensorRT 7 where `a` is newer.

    A profile may add up to somewhat more than the latency, since profiling slows a run down.
    """
    if not a.facts.get("tensorrt", "7").startswith("7") and any(
        map(members_in_legacy_name, b.names)
    ):
        return True
    is_times_file = bool(b.figures) and not (b.log or b.profile or b.layers)
    if not (latency_ms := a.figures.get("latency_ms")):
        return is_times_file and bool(a.log)
    if is_times_file:
        return abs(b.figures["latency_ms"] / latency_ms - 1) > 0.02
    if b.profile and b.profile.is_whole:
        return not 0.8 < sum(ms for _, ms in b.profile.rows) / latency_ms < 2
    return False


def _exported(a: Source, b: Source) -> bool:
    """Whether the trtexec command in `a` wrote one of the files of `b`."""
    command = (a.log and a.log.trace.command) or ""
    written = {Path(path).name for path in re.findall(r"--export\w+=(\S+)", command)}
    return any(Path(file).name in written for file in b.files)


def _is_build(source: Source) -> bool:
    log = source.log
    return bool(log and (log.lists or log.fallbacks or source.facts.get("model")))


def _layer_names(source: Source) -> set[str]:
    log = source.log or BuildLog()
    return {*source.names, *log.gpu_layers, *(n for n in log.dla_layers if n.startswith("{"))}


def _join(into: Source, other: Source) -> None:
    """Merge `other` into `into`, taking each part from the better source.

    The log gives the figures, which are trtexec's own. A JSON file gives the profile and the
    layers, for which it has more digits and details.
    """
    logged, exported = (other, into) if other.log and not into.log else (into, other)
    into.files = list(dict.fromkeys(into.files + other.files))
    into.log = other.log if _is_build(other) else into.log or other.log
    into.profile = exported.profile or logged.profile
    lists = [listing for listing in (exported.layers, logged.layers) if listing]
    into.layers = max(lists, key=lambda listing: bool(listing.layers[0].kind), default=None)
    into.figures = exported.figures | logged.figures
    into.facts = {
        key: value for source in (exported, logged) for key, value in source.facts.items() if value
    }
