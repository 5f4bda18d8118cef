"""Parsing a TensorRT build log, whether trtexec or a Python logger wrote it."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from dlasplit_spaces.plan import Precision
from dlasplit_workers.parsers import error_lines
from dlasplit_workers.parsers.fallbacks import FALLBACKS, Fallback, read_fallback
from dlasplit_workers.parsers.layers import (
    LOGGED_LAYER,
    EngineLayer,
    precision_in,
    read_logged_layer,
)
from dlasplit_workers.parsers.lines import message
from dlasplit_workers.parsers.names import listed
from dlasplit_workers.parsers.trtexec import BUILT, TRACE, Trace, TraceReader
from dlasplit_workers.parsers.wrapping import unwrapped

_MOST_OTHER_LINES = 20
_LEFT_OUT = re.compile(r"[(\[<]?(\. ?){3,99}.{0,40}")
_PATTERNS = {
    **FALLBACKS,
    "heading": r"(?:-+ ?)?Layers [Rr]unning on (?P<device>DLA|GPU)\b",
    "listed": r"\[(?P<list>Dla|Gpu)Layer\] (?:(?P<kind>[A-Z_\d]+): )?(?P<name>.+)",
    "block": r"(?P<subgraph>\{.*): DLA Network Layer Information:",
    "offloaded": r"(?P<accepted>\{.*) successfully offloaded to DLA",
    "offloading_ends": r"Number of DLA node candidates offloaded",
    "nothing_offloaded": r"setDefaultDeviceType was called but no layer in the network can run",
    "no_cuda_graph": r"CUDA graphs and DLA offloading are not simultaneously supported",
    "engine": r"(?:Engine Layer Information|Layers):$",
    "block_layer": r"Layer\(\w+\): (?P<member>.+), Precision: (?P<precision>\w+)",
    "engine_layer": LOGGED_LAYER,
    "built": r"Total Activation Memory: |Engine generation completed|Loaded engine size",
    "succeeded": r"serialize cuda engine to file: .* successfully|Load new model:.* succ?essfully",
    "rebuilding": r"Trying to create engine from model files",
    "skipped": r"Skipping tactic ",
    "calibrated": r"Starting Calibration|Calibration completed",
    "trace": TRACE,
}
# One pass over each line: most lines of a large log say nothing.
_KNOWN_LINE = re.compile(
    "|".join(f"(?:{pattern})(?P<{name}>)" for name, pattern in _PATTERNS.items())
)


@dataclass
class BuildLog:
    """What one build's log says. Its names are TensorRT's, and may stand for fused layers."""

    dla_blocks: dict[str, dict[str, Precision | None]] = field(default_factory=dict)
    """The layers inside each DLA subgraph, with their precisions. Only verbose logs have them."""

    dla_layers: list[str] = field(default_factory=list)
    """The log's list of DLA layers: a name for each subgraph or, from TensorRT 10, each layer."""

    gpu_layers: list[str] = field(default_factory=list)
    """The log's list of GPU layers. TensorRT 10 prints it before it applies the subgraph cap."""

    gpu_kinds: dict[str, str] = field(default_factory=dict)
    """The type of each layer in `gpu_layers`, where the log gives it."""

    lists: dict[str, Literal["open", "whole", "broken"]] = field(default_factory=dict)
    """The state of the `dla` list and of the `gpu` list. A broken list lacks some part."""

    offloaded: list[str] = field(default_factory=list)
    """The subgraphs that TensorRT 10 gave to the DLA in the end."""

    is_offloaded: bool = False
    """Whether `offloaded` is complete."""

    fallbacks: list[Fallback] = field(default_factory=list)
    moved_after_list: int = 0
    """The number of fallbacks that came after the GPU's list, which therefore lacks them."""

    engine: list[EngineLayer] = field(default_factory=list)
    """The finished engine's layers. Only verbose logs have them."""

    is_engine_open: bool = False
    """Whether the log ends within the list of the engine's layers."""

    is_cuda_graph_refused: bool = False
    """Whether trtexec ran without the CUDA graph that it was asked for."""

    warnings: int = 0
    errors: list[str] = field(default_factory=list)
    errors_survived: int | None = None
    """The number of errors before the engine was built, or `None` if it never was."""

    errors_skipped: int = 0
    """The number of errors before the builder last skipped a tactic and went on."""

    has_succeeded: bool = False
    """Whether trtexec, DeepStream or Ultralytics said that it has its engine."""

    last_warning: str = ""
    other_lines: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_OTHER_LINES))
    """The last lines with no severity and of no known kind, since the run last made progress."""

    is_from_tensorrt: bool = False
    """Whether any line is clearly TensorRT's. Any program may print `Model:` or `Error:`."""

    trace: Trace = field(default_factory=Trace)

    @property
    def moved(self) -> list[str]:
        """The layers that a warning sends from the DLA to the GPU."""
        return [fallback.layer for fallback in self.fallbacks]


def read_log(lines: Iterable[str]) -> BuildLog:
    """Parse one build's log. Lines of no known kind are skipped."""
    reader = _LogReader()
    for line in lines:
        level, text = message(line)
        reader.read(level, text, _KNOWN_LINE.match(text))
    return reader.log


def read_logs(lines: Iterable[str]) -> Iterator[BuildLog]:
    """Yield a `BuildLog` for each run in a file, which may hold several or none.

    The last may be of another program, if it ends in lines that could be errors.
    """
    reader = _LogReader()
    for line in unwrapped(lines, _begins_message):
        level, text = message(line)
        known = _KNOWN_LINE.match(text)
        if known and reader.starts_next_run(known):
            if reader.finish().is_from_tensorrt:
                yield reader.log
            reader = _LogReader(reader.previous)
        reader.read(level, text, known, line.endswith("\n"))
    if (log := reader.finish()).is_from_tensorrt or log.errors or log.other_lines:
        yield log


def _begins_message(line: str) -> bool:
    """Return whether a line that has no prefix is one of its own, and no piece of another."""
    text = message(line)[1]
    kinds = (_KNOWN_LINE, error_lines.CRASH, error_lines.EXCEPTION, error_lines.BARE_ERROR)
    starts = ("Layer(", "Name: ", "Traceback ", "```")
    return text.startswith(starts) or any(kind.match(text) for kind in kinds)


def with_dla_marked(layers: Sequence[EngineLayer], log: BuildLog) -> Sequence[EngineLayer]:
    """Return the layers with the log's subgraphs marked as DLA, if no layer's type says so."""
    if any(layer.on_dla for layer in layers):
        return layers
    named = {*log.dla_blocks, *log.offloaded, *(n for n in log.dla_layers if n.startswith("{"))}
    return [replace(layer, kind="DLA") if layer.name in named else layer for layer in layers]


class _LogReader:
    """A state machine that fills one `BuildLog`, line by line."""

    def __init__(self, previous: str = "") -> None:
        self.log = BuildLog()
        self.previous = previous
        """The last message of no known kind, which may be the reason for a fallback."""

        self._trace = TraceReader(self.log.trace)
        self._block: dict[str, Precision | None] | None = None
        self._open_list: str | None = None
        self._is_one_line = False
        self._has_entries = False
        self._is_calibrated = False
        self._has_severities = False

    def finish(self) -> BuildLog:
        """Settle whether the lines were TensorRT's, and return the log."""
        log, trace = self.log, self.log.trace
        findings = (
            log.lists,
            log.fallbacks,
            log.engine,
            log.dla_blocks,
            log.offloaded,
            log.is_offloaded,
            log.has_succeeded,
            log.is_cuda_graph_refused,
            trace.figures,
        )
        is_named = any("tensorrt" in line.lower() for line in (*log.other_lines, *log.errors[-5:]))
        log.is_from_tensorrt = (
            any(findings)
            or bool(trace.verdict or (trace.profile and trace.profile.rows))
            or trace.command is not None
            or (self._has_severities and bool(log.errors or log.errors_survived is not None))
            or (is_named and bool(log.errors))
        )
        return log

    def starts_next_run(self, known: re.Match[str]) -> bool:
        """Return whether a recognised line belongs to a later run than the one read so far."""
        log, text, line_kind = self.log, known.string, known.lastgroup
        if log.trace.verdict or (line_kind == "trace" and self._trace.repeats(text)):
            return True
        if log.trace.command is not None:
            return False
        if line_kind == "trace" and text.startswith("Input filename:"):
            return "model" in log.trace.facts or bool(log.lists)
        # A calibrator has an engine built for itself first, with lists of its own.
        if "gpu" not in log.lists or self._is_calibrated:
            return False
        if line_kind in FALLBACKS:
            return read_fallback(known, "").stage == "layer"
        return line_kind == "heading" and known["device"] == "DLA"

    def read(
        self, level: str, text: str, known: re.Match[str] | None, is_finished: bool = True
    ) -> None:
        """Take in one line. It is not finished if the file ends within it."""
        log, line_kind = self.log, known and known.lastgroup
        if not (text or level):
            if is_finished:
                log.is_engine_open = False
            return
        if self._trace.in_table and self._trace.read_row(text):
            return
        if not (level or line_kind):
            if error_lines.BARE_ERROR.match(text):
                level = "E"
            elif self._is_crash(text):
                self._add_error(text)
                return
            else:
                log.other_lines.append(text)
        if level in ("E", "F"):
            self._has_severities = True
            self._add_error(text)
            return
        if level == "W":
            log.warnings += 1
            log.last_warning = text
        elif self._open_list and line_kind != "listed":
            self._end_list(text, known, is_finished)
        elif not level and not line_kind and log.errors and log.errors[-1].endswith(":"):
            log.errors[-1] += f" {text}"
        if line_kind or is_finished:
            log.is_engine_open = line_kind in ("engine", "engine_layer")
        if known:
            self._has_severities |= bool(level)
            self._record(known)
        if level != "V":
            self.previous = "" if line_kind else text

    def _add_error(self, text: str) -> None:
        errors = self.log.errors
        if not error_lines.CACHE_COMPLAINT.search(text):
            errors.append(text)
            self.previous = text
        elif errors and "Serialization" in errors[-1]:  # that was about the cache too
            errors.pop()

    def _add_fallback(self, known: re.Match[str]) -> None:
        log = self.log
        log.fallbacks.append(fallback := read_fallback(known, self.previous))
        if fallback.reason and log.errors and log.errors[-1] is self.previous:
            log.errors.pop()  # TensorRT 7 logs some of its reasons as errors
        if "gpu" in log.lists:
            log.moved_after_list += 1

    def _is_crash(self, text: str) -> bool:
        """Return whether a line reports a crash. An exception after the build is not TensorRT's."""
        is_building = self.log.errors_survived is None
        return bool(
            error_lines.CRASH.match(text) or (is_building and error_lines.EXCEPTION.match(text))
        )

    def _record(self, known: re.Match[str]) -> None:
        """Add what a recognised line says to the log."""
        log, text = self.log, known.string
        if log.other_lines and not text.startswith("&&&& FAILED"):
            log.other_lines.clear()
        match known.lastgroup:
            case line_kind if line_kind in FALLBACKS:
                self._add_fallback(known)
            case "listed":
                self._add_listed(known["list"].lower(), known["name"], known["kind"])
            case "heading":
                self._begin_list(known["device"].lower())
                self._is_one_line = "Layers running" in text  # as up to TensorRT 7
            case "block":
                self._block = log.dla_blocks[known["subgraph"]] = {}
            case "offloaded":
                log.offloaded.append(known["accepted"])
            case "offloading_ends" | "nothing_offloaded":
                log.is_offloaded = True
            case "no_cuda_graph":
                log.is_cuda_graph_refused = True
            case "engine":
                self._block, log.engine = None, []
            case "block_layer" if self._block is not None:
                self._block[known["member"]] = precision_in(known["precision"])
            case "engine_layer":
                log.engine.append(read_logged_layer(text))
            case "built":
                log.errors_survived = len(log.errors)
            case "succeeded":
                self._mark_success()
            case "rebuilding":  # DeepStream could not load the old engine, and goes on without it
                log.errors, log.errors_survived, log.errors_skipped = [], None, 0
                log.has_succeeded = False
            case "skipped":
                log.errors_skipped = len(log.errors)
            case "calibrated":
                self._is_calibrated = True
            case "trace":
                self._trace.read(text)
                if BUILT.match(text):
                    self._mark_success()

    def _mark_success(self) -> None:
        self.log.has_succeeded, self.log.errors_survived = True, len(self.log.errors)

    def _begin_list(self, device: str) -> None:
        log = self.log
        if device == "dla":
            log.dla_layers, log.gpu_layers, log.lists, log.moved_after_list = [], [], {}, 0
            log.errors_survived, self._is_calibrated = None, False
        self._open_list, log.lists[device] = device, "open"

    def _add_listed(self, device: str, name: str, kind: str | None) -> None:
        log = self.log
        if self._open_list != device:
            log.lists[device] = "broken"
        self._is_one_line, self._has_entries = False, True
        if device == "dla":
            log.dla_layers.append(name.removesuffix(","))
        else:
            log.gpu_layers.append(name)
            if kind:
                log.gpu_kinds[name] = kind

    def _end_list(self, text: str, known: re.Match[str] | None, is_finished: bool) -> None:
        """Take a line that is no entry of the open list, and decide whether that list is whole.

        The DLA's list is whole only once the GPU's heading follows it.
        """
        assert self._open_list
        log, device = self.log, self._open_list
        is_cut = self._is_one_line and text.count("{") != text.count("}")
        is_second_piece = not self._is_one_line and not known and text.startswith("{")
        if _LEFT_OUT.fullmatch(text) or is_cut or (is_second_piece and not self._has_entries):
            log.lists[device] = "broken"
        elif self._is_one_line and not known:
            names = log.dla_layers if device == "dla" else log.gpu_layers
            names.extend(listed(text))
        if log.lists[device] == "open" and (is_finished or known):
            if device == "gpu" or (known and known["device"] == "GPU"):
                log.lists[device] = "whole"
            elif known:
                log.lists[device] = "broken"
            else:
                self._is_one_line = False
                return
        self._open_list = None
