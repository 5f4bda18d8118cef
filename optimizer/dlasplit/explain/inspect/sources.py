"""Reading the files that a user names into the runs that they describe."""

import io
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from dlasplit.disk import AnyPath
from dlasplit.explain.inspect.fatal import failure_without_verdict
from dlasplit.explain.inspect.pairing import Source, add_runs
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.steps import StepProgress, step
from dlasplit_workers.advice.setup import Setup
from dlasplit_workers.parsers.exports import KEYS, LayerList, Times, read_exports
from dlasplit_workers.parsers.lines import message, text_lines, unpacked
from dlasplit_workers.parsers.log import BuildLog, read_logs
from dlasplit_workers.parsers.trtexec import Profile
from dlasplit_workers.specs import LOCAL

_BATCH_LINES = 100
_HEAD_CHARACTERS = 1_000_000
_MOST_JSON_CHARACTERS = 200_000_000
_ENGINE_ENDINGS = (".engine", ".plan", ".trt")
_OTHER_FILES = {
    b"TRT-": "is a calibration cache, which tells nothing of placement. `search --calib` takes it",
    b"\x08": "looks like an ONNX model. Give it to `dlasplit check`, or here as --model",
    b"PK\x03\x04": "is a zip archive. Unpack it first",
    b"\xfd7zXZ": "is compressed with xz. Unpack it first",
    b"version https://git-lfs": "is a Git LFS pointer, not the file. Run `git lfs pull`",
}
"""What to say of a file that is given by mistake, by its first bytes."""


def read_sources(paths: Sequence[AnyPath], board: str = LOCAL) -> list[Source]:
    """Read the files, and join those that describe the same run, such as a log and its profile.

    An engine is loaded and timed on `board`.
    """
    runs: list[Source] = []
    for path in paths:
        sources = _read(Path(path).expanduser(), board)
        add_runs(runs, [source for source in sources if source.log])
        add_runs(runs, [source for source in sources if not source.log])
    return runs


def _read(path: Path, board: str) -> list[Source]:
    """Return the runs and exports in one file. A file with none is refused."""
    try:
        with _opened(path) as file:
            head = file.peek(64)[:64]
            if _is_engine(path, head):
                from dlasplit.explain.inspect.engines import measure_engine_file

                trace, layers, profile = measure_engine_file(path, board)
                return [Source([str(path)], None, profile, layers, trace.figures, trace.facts)]
            progress = nullcontext() if file.isatty() else step(f"Reading {path.name}", "line")
            with progress as reading:
                lines = _counted(text_lines(file), reading) if reading else text_lines(file)
                sources = list(_read_text(str(path), lines))
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot read {path}: {cause}. Check the path.") from error
    if sources:
        return sources
    if not head:
        raise InputError(f"{path} is empty. Save the log again, with `> build.log 2>&1`.")
    for start, problem in _OTHER_FILES.items():
        if head.startswith(start):
            raise InputError(f"{path} {problem}.")
    raise InputError(
        f"{path} tells of no TensorRT build or run. Give a build log, trtexec's profile, "
        "layer or times JSON, or an engine."
    )


def _counted(lines: Iterator[str], progress: StepProgress) -> Iterator[str]:
    """Return the lines, counting them a batch at a time, since a log may have millions."""

    def next_batch() -> list[str]:
        batch = list(itertools.islice(lines, _BATCH_LINES))
        progress.done += len(batch)
        return batch

    return itertools.chain.from_iterable(iter(next_batch, []))


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, or standard input for `-`, and decompress it if need be."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name files, or give a study to `dlasplit report`.")
    is_pasted = str(path) == "-"
    with open(sys.stdin.fileno() if is_pasted else path, "rb", closefd=not is_pasted) as file:
        yield unpacked(file)


def _is_engine(path: Path, head: bytes) -> bool:
    return head.startswith((b"ftrt", b"ptrt")) or (bool(head) and path.suffix in _ENGINE_ENDINGS)


def _read_text(file: str, lines: Iterator[str]) -> Iterator[Source]:
    """Yield the logs and JSON exports in a text. A pasted text may hold both."""
    head = _read_at_least(lines, _HEAD_CHARACTERS)
    if not KEYS.search(head):
        yield from _logs(file, itertools.chain(io.StringIO(head), lines))
        return
    text = head + _read_at_least(lines, _MOST_JSON_CHARACTERS)
    if next(lines, None):
        raise InputError(
            f"{file} is over {_MOST_JSON_CHARACTERS // 10**6} MB of JSON. Check the path."
        )
    if any(message(line[:200])[0] for line in io.StringIO(head)):
        yield from _logs(file, io.StringIO(text))
    for export in read_exports(text):
        if isinstance(export, Times):
            yield Source([file], figures=export.figures)
        elif isinstance(export, Profile):
            yield Source([file], profile=export)
        elif export.layers:
            yield Source([file], layers=export)


def _logs(file: str, lines: Iterable[str]) -> Iterator[Source]:
    for log in read_logs(lines):
        if not (log.is_from_tensorrt or _has_known_error(log)):
            continue
        trace = log.trace
        profile = trace.profile if trace.profile and trace.profile.rows else None
        layers = LayerList(tuple(log.engine), not log.is_engine_open) if log.engine else None
        yield Source([file], log, profile, layers, trace.figures, trace.facts)


def _has_known_error(log: BuildLog) -> bool:
    found = failure_without_verdict(log, Setup())
    return bool(found and found.known)


def _read_at_least(lines: Iterator[str], characters: int) -> str:
    """Join whole lines until the text has this many characters, or the lines run out."""
    text = io.StringIO()
    while text.tell() < characters and text.write(next(lines, "")):
        pass
    return text.getvalue()
