"""What a build log says, whether trtexec wrote it or a Python logger."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from dlasplit_spaces.plan import Precision
from dlasplit_workers.parsers.fallbacks import FALLBACK, Fallback, read_fallback
from dlasplit_workers.parsers.layers import (
    LOGGED_LAYER,
    EngineLayer,
    precision_in,
    read_logged_layer,
)
from dlasplit_workers.parsers.lines import message
from dlasplit_workers.parsers.names import listed
from dlasplit_workers.parsers.trtexec import TRACE, Trace, TraceReader

# TensorRT 8.5 says this of sound caches too, and goes on to use them.
_CACHE_COMPLAINT = re.compile(r"myelinCache\.h::deserialize|The timing cache will not be used")
_CRASH = re.compile(
    r"\S{1,99}: \S{1,299}:\d+: .{0,999}?Assertion .*failed|terminate called |what\(\): "
    r"|(?:.{0,99}: line \d+: +\d+ )?(?:Segmentation fault|Aborted|Killed|Bus error)\b"
)
_EXCEPTION = re.compile(r"\w{0,40}Error: ")
_LEFT_OUT = re.compile(r"[(\[<]?(\. ?){3,99}.{0,40}")
_PATTERNS = {
    "fallback": FALLBACK,
    "heading": r"(?:-+ ?)?Layers [Rr]unning on (?P<device>DLA|GPU)\b",
    "listed": r"\[(?P<list>Dla|Gpu)Layer\] (?:(?P<kind>[A-Z_\d]+): )?(?P<name>.+)",
    "block": r"(?P<subgraph>\{.*): DLA Network Layer Information:",
    "offloaded": r"(?P<accepted>\{.*) successfully offloaded to DLA",
    "offloading_ends": r"Number of DLA node candidates offloaded",
    "engine": r"(?:Engine Layer Information|Layers):$",
    "block_layer": r"Layer\(\w+\): (?P<member>.+), Precision: (?P<precision>\w+)",
    "engine_layer": LOGGED_LAYER,
    "built": r"Total Activation Memory: |Engine generation completed|Loaded engine size",
    "calibrated": r"Starting Calibration|Calibration completed",
    "trace": TRACE,
}
# One pass over each line: most lines of a large log say nothing.
_KNOWN = re.compile("|".join(f"(?:{pattern})(?P<{name}>)" for name, pattern in _PATTERNS.items()))


@dataclass
class BuildLog:
    """All names are TensorRT's, and may stand for several fused layers."""

    dla_blocks: dict[str, dict[str, Precision | None]] = field(default_factory=dict)
    """The layers inside each DLA subgraph, with their precisions. Only verbose logs have them."""

    dla_layers: list[str] = field(default_factory=list)
    """The DLA's list: a name for each subgraph or, from TensorRT 10, for each layer."""

    gpu_layers: list[str] = field(default_factory=list)
    """The GPU's list. TensorRT 10 prints it before it moves the subgraphs over the cap."""

    gpu_kinds: dict[str, str] = field(default_factory=dict)
    """The type of each in that list, where it is given."""

    lists: dict[str, Literal["open", "whole", "broken"]] = field(default_factory=dict)
    """How far the list of `dla` and that of `gpu` have come. A broken one lacks some part."""

    offloaded: list[str] = field(default_factory=list)
    """The subgraphs that TensorRT 10 gave to the DLA in the end."""

    is_offloaded: bool = False
    """Whether those are all."""

    fallbacks: list[Fallback] = field(default_factory=list)
    moved_after_list: int = 0

    engine: list[EngineLayer] = field(default_factory=list)
    """The finished engine's layers. Only verbose logs have them."""

    is_engine_open: bool = False
    """Whether the log ends within those."""

    warnings: int = 0
    errors: list[str] = field(default_factory=list)
    errors_survived: int | None = None
    """How many of the errors came before the engine was there. `None` if it never was."""

    trace: Trace = field(default_factory=Trace)

    @property
    def moved(self) -> list[str]:
        """The layers that a warning sends from the DLA to the GPU."""
        return [fallback.layer for fallback in self.fallbacks]


def read_log(lines: Iterable[str]) -> BuildLog:
    """Read one build's log. Lines that it does not know are passed over."""
    reader = _Reader()
    for line in lines:
        level, text = message(line)
        reader.read(level, text, _KNOWN.match(text))
    return reader.log


def read_logs(lines: Iterable[str]) -> Iterator[BuildLog]:
    """Read a file that may hold several runs, or none."""
    reader = _Reader()
    for line in lines:
        level, text = message(line)
        known = _KNOWN.match(text)
        if known and reader.is_past_its_run(known):
            if reader.says_something:
                yield reader.log
            reader = _Reader(reader.last_warning)
        reader.read(level, text, known, is_finished=line.endswith("\n"))
    if reader.says_something:
        yield reader.log


def with_dla_marked(layers: Sequence[EngineLayer], log: BuildLog) -> Sequence[EngineLayer]:
    """Take the log's word on the DLA's subgraphs where no layer's type names the DLA."""
    if any(layer.on_dla for layer in layers):
        return layers
    named = {*log.dla_blocks, *log.offloaded, *(n for n in log.dla_layers if n.startswith("{"))}
    return [replace(layer, kind="DLA") if layer.name in named else layer for layer in layers]


class _Reader:
    def __init__(self, last_warning: str = "") -> None:
        self.log = BuildLog()
        self.last_warning = last_warning
        self._trace = TraceReader(self.log.trace)
        self._block: dict[str, Precision | None] | None = None
        self._list: str | None = None
        self._is_one_line = False
        self._is_calibrated = False
        self._has_severities = False

    @property
    def says_something(self) -> bool:
        """Any program may print `Model:` or `Error:`, so those alone do not make a log."""
        log, trace = self.log, self.log.trace
        told = (log.lists, log.fallbacks, log.engine, log.dla_blocks, log.offloaded, trace.figures)
        return (
            any(told)
            or bool(trace.verdict or (trace.profile and trace.profile.rows))
            or trace.command is not None
            or (self._has_severities and bool(log.errors or log.errors_survived is not None))
        )

    def is_past_its_run(self, known: re.Match[str]) -> bool:
        log, text = self.log, known.string
        if known.lastgroup == "trace" and self._trace.repeats(text):
            return True
        if log.trace.verdict:
            return True
        if log.trace.command is not None:
            return False
        if text.startswith("Input filename:"):
            return "model" in log.trace.facts or bool(log.lists)
        # A calibrator has an engine built for itself first, with lists of its own.
        if "gpu" not in log.lists or self._is_calibrated:
            return False
        if known.lastgroup == "fallback":
            return read_fallback(text, "").stage == "layer"
        return known["device"] == "DLA"

    def read(
        self, level: str, text: str, known: re.Match[str] | None, is_finished: bool = True
    ) -> None:
        """A line is not finished if the file ends within it."""
        log, what = self.log, known and known.lastgroup
        if not (text or level):
            log.is_engine_open &= not is_finished
            return
        if self._trace.in_table and self._trace.read_row(text):
            return
        if level in ("E", "F") or (not level and not what and self._is_crash(text)):
            self._has_severities |= bool(level)
            if not _CACHE_COMPLAINT.search(text):
                log.errors.append(text)
            return
        if level == "W":
            log.warnings += 1
        elif self._list and what != "listed":
            self._end_list(text, known, is_finished)
        elif not level and not what and log.errors and log.errors[-1].endswith(":"):
            log.errors[-1] += f" {text}"
        if what or is_finished:
            log.is_engine_open = what in ("engine", "engine_layer")
        if known:
            self._has_severities |= bool(level)
            self._take(known)
        if level != "V":
            self.last_warning = "" if what else text

    def _is_crash(self, text: str) -> bool:
        """An exception after the engine was built is the calling program's own."""
        is_building = self.log.errors_survived is None
        return bool(_CRASH.match(text) or (is_building and _EXCEPTION.match(text)))

    def _take(self, known: re.Match[str]) -> None:
        log, text = self.log, known.string
        match known.lastgroup:
            case "fallback":
                log.fallbacks.append(read_fallback(text, self.last_warning))
                log.moved_after_list += "gpu" in log.lists
            case "heading":
                self._begin_list(known["device"].lower())
                self._is_one_line = "Layers running" in text  # as up to TensorRT 7
            case "listed":
                self._add_listed(known["list"].lower(), known["name"], known["kind"])
            case "block":
                self._block = log.dla_blocks[known["subgraph"]] = {}
            case "offloaded":
                log.offloaded.append(known["accepted"])
            case "offloading_ends":
                log.is_offloaded = True
            case "engine":
                self._block, log.engine = None, []
            case "block_layer" if self._block is not None:
                self._block[known["member"]] = precision_in(known["precision"])
            case "engine_layer":
                log.engine.append(read_logged_layer(text))
            case "built":
                log.errors_survived = len(log.errors)
            case "calibrated":
                self._is_calibrated = True
            case "trace":
                self._trace.read(text)

    def _begin_list(self, device: str) -> None:
        log = self.log
        if device == "dla":
            log.dla_layers, log.gpu_layers, log.lists, log.moved_after_list = [], [], {}, 0
            log.errors_survived, self._is_calibrated = None, False
        self._list, log.lists[device] = device, "open"

    def _add_listed(self, device: str, name: str, kind: str | None) -> None:
        log = self.log
        if self._list != device:
            log.lists[device] = "broken"
        self._is_one_line = False
        if device == "dla":
            log.dla_layers.append(name.removesuffix(","))
        else:
            log.gpu_layers.append(name)
            log.gpu_kinds.update({name: kind} if kind else {})

    def _end_list(self, text: str, known: re.Match[str] | None, is_finished: bool) -> None:
        """The DLA's list is whole once the GPU's heading follows it."""
        assert self._list
        log, device = self.log, self._list
        if _LEFT_OUT.fullmatch(text):
            log.lists[device] = "broken"
        elif self._is_one_line and not known:
            (log.dla_layers if device == "dla" else log.gpu_layers).extend(listed(text))
        if log.lists[device] == "open" and (is_finished or known):
            if device == "gpu" or (known and known["device"] == "GPU"):
                log.lists[device] = "whole"
            elif known:
                log.lists[device] = "broken"
            else:
                self._is_one_line = False
                return
        self._list = None
