"""Parsing what trtexec prints around a build: its command, the device, timings and profile."""

import re
from dataclasses import dataclass, field

_NUMBER = r"(\d{1,12}(?:\.\d{1,20})?(?:e[-+]?\d{1,2})?)"

_FACTS = {
    "TensorRT version": "tensorrt",
    "Selected Device": "device",
    "SMs": "multiprocessors",
    "Compute Clock Rate": "gpu_clock",
    "Application Compute Clock Rate": "gpu_clock",
    "Model": "model",
    "Input filename": "model",
    "Precision": "precision",
    "DLACore": "dla_core",
    "Load engine": "loaded_engine",
    "CUDA Graph": "cuda_graph",
}
_FACT = re.compile(f"({'|'.join(_FACTS)}):(.*)")
_BANNER = re.compile(r"&&&& (RUNNING|PASSED|FAILED) \S+(?: \[TensorRT v(\d{4,6})\])?(?:.*?# (.*))?")
_FLAG = re.compile(r"--\w+")
_EXPORTER = re.compile(r"TensorRT: starting export with TensorRT (\d+\.\d+\.\d+)")
BUILT = re.compile(rf"(?:Engine built in|TensorRT: export success\D{{1,9}}) ?{_NUMBER} ?s")
_THROUGHPUT = re.compile(rf"[Tt]hroughput: {_NUMBER} qps")
_SPREAD = re.compile(r"(GPU Compute Time|Latency): (min = .*)")
_HEADING = re.compile(r"(GPU Compute|Host Latency|Enqueue Time)$", re.IGNORECASE)
_STATISTIC = re.compile(rf"(mean|median)(?::| =) {_NUMBER} ms")
_TABLE = re.compile(r"=== Profile \((\d{1,12}) iterations|(?:Layer\s+)?Time ?\(ms\)\s+Avg\.")
_CELL = re.compile(r"\d{1,12}\.\d{1,9}")

_FIGURES = {
    ("gpu compute", "median"): "latency_ms",
    ("gpu compute", "mean"): "latency_mean_ms",
    ("host latency", "mean"): "host_latency_mean_ms",
}

TRACE = "|".join(
    f"(?:{pattern.pattern})"
    for pattern in (_FACT, _BANNER, _EXPORTER, BUILT, _THROUGHPUT, _SPREAD, _STATISTIC, _TABLE)
)
TRACE += f"|(?i:{_HEADING.pattern})"
TRACE = re.sub(r"(?<!\\)\((?!\?)", "(?:", TRACE)  # every group slows each match down
"""Matches the start of any line that `TraceReader` reads, but for a table's rows."""


@dataclass
class Profile:
    """A per-layer profile, as trtexec prints or exports it."""

    rows: list[tuple[str, float]] = field(default_factory=list)
    """Each engine layer's name and mean time, in the order of execution."""

    iterations: int | None = None
    is_whole: bool = False
    """Whether the profile has its end, and its rows add up to its own total."""

    @property
    def is_sorted(self) -> bool:
        """Whether someone has put the rows in the order of their times."""
        times = [ms for _, ms in self.rows]
        return len(set(times)) > 5 and sorted(times) in (times, times[::-1])


@dataclass
class Trace:
    """What trtexec itself printed in one run, apart from TensorRT's messages."""

    command: str | None = None
    """The command line, if the log has trtexec's first line."""

    flags: frozenset[str] | None = None
    """The names of the flags on the command line, if the log has trtexec's first or last line."""

    verdict: str | None = None
    """`passed` or `failed`, if the log has trtexec's last line."""

    facts: dict[str, str] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    profile: Profile | None = None


class TraceReader:
    """A parser that fills one `Trace`, line by line."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._heading = ""
        self._table_ms = 0.0
        self.in_table = False

    def repeats(self, text: str) -> bool:
        """Return whether the line belongs to a later run than the one read so far."""
        trace = self._trace
        if trace.verdict or text.startswith("&&&& RUNNING"):
            return True
        if trace.command is not None:
            return False
        if _TABLE.match(text):
            return bool(trace.profile and trace.profile.rows)
        if _THROUGHPUT.match(text):
            return "throughput_qps" in trace.figures
        return bool(_EXPORTER.match(text)) and "tensorrt" in trace.facts

    def read(self, text: str) -> None:
        """Take in a line that `TRACE` matches."""
        trace = self._trace
        if match := _BANNER.match(text):
            self._read_banner(*match.groups())
        elif match := _FACT.match(text):
            trace.facts[_FACTS[match[1]]] = match[2].strip()
        elif match := _EXPORTER.match(text):
            trace.facts["tensorrt"] = match[1]
        elif match := BUILT.match(text):
            trace.figures["build_s"] = float(match[1])
        elif match := _THROUGHPUT.match(text):
            trace.figures["throughput_qps"] = float(match[1])
        elif match := _SPREAD.match(text):
            self._read_statistics("host latency" if match[1] == "Latency" else "gpu compute", text)
        elif _HEADING.match(text):  # TensorRT 7 gives each statistic a line of its own
            self._heading = text.lower()
        elif _STATISTIC.match(text):
            self._read_statistics(self._heading, text)
        elif match := _TABLE.match(text):
            if match[1] or not self.in_table:
                trace.profile = Profile(iterations=int(match[1]) if match[1] else None)
                self._table_ms = 0.0
            self.in_table = True

    def read_row(self, text: str) -> bool:
        """Take in a row of the profile's table, and return whether the line was one.

        The name comes first up to TensorRT 8.5 and last from 8.6. The three or four numbers are
        the total, the mean, from 8.4 the median, and the percentage.
        """
        profile, words = self._trace.profile, text.split()
        assert profile
        for cells in (4, 3):
            if len(words) > cells and all(map(_CELL.fullmatch, words[-cells:])):
                name, (total, mean) = text.rsplit(maxsplit=cells)[0], words[-cells:][:2]
                break
            if len(words) > cells and all(map(_CELL.fullmatch, words[:cells])):
                name, (total, mean) = text.split(maxsplit=cells)[-1], words[:2]
                break
        else:
            return False
        if name == "Total":
            rounding = 0.005 * (len(profile.rows) + float(total))
            profile.is_whole = abs(self._table_ms - float(total)) <= rounding
            self.in_table = False
        else:
            self._table_ms += float(total)
            profile.rows.append((name, float(mean)))
        return True

    def _read_banner(self, word: str, version: str | None, command: str | None) -> None:
        trace = self._trace
        if word == "RUNNING":
            trace.command = command or ""
        else:
            trace.verdict, self.in_table = word.lower(), False
        if command and trace.flags is None:
            trace.flags = frozenset(_FLAG.findall(command))
        if version:  # v8502 is 8.5.2, and v100300 is 10.3.0
            minor = version[-4:-2] if len(version) == 6 else version[1]
            major = version[:2] if len(version) == 6 else version[0]
            trace.facts.setdefault("tensorrt", f"{major}.{int(minor)}.{int(version[-2:])}")

    def _read_statistics(self, heading: str, text: str) -> None:
        for statistic, number in _STATISTIC.findall(text):
            if name := _FIGURES.get((heading, statistic)):
                self._trace.figures[name] = float(number)
