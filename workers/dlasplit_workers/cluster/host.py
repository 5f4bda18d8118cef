"""The board's side of a Ray connection. It shares no disk with the driver."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from dlasplit_spaces.plan import Plan
from dlasplit_workers.board import ENGINE_FILE, Board, Job, Outcome, Probe, Workload
from dlasplit_workers.specs import close_board, make_board

CHUNK_BYTES = 8 * 2**20
"""Larger objects overflow a small object store and multiply the actor's memory."""

MODEL = "model.onnx"
SAMPLES = "samples.npz"
GIVEN_ENGINE = f"given.{ENGINE_FILE}"


class BoardHost:
    """The Ray actor that holds one board, with a scratch folder for the files that travel."""

    def __init__(self) -> None:
        self._board: Board | None = None

    def open(self, spec: str, environment: Mapping[str, str]) -> None:
        """Apart from `__init__`, because Ray reports an error there as the actor's death."""
        os.environ.update(environment)
        self._scratch = _new_scratch()
        self._board = make_board(spec)

    def write(self, name: str, offset: int, chunk: bytes) -> None:
        with (self._scratch / name).open("r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(chunk)

    def read(self, name: str, offset: int) -> bytes:
        """A chunk of a file that the last job left."""
        with (self._scratch / "job" / name).open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)

    def load(self, workload: Workload) -> None:
        """Take up a workload whose files have been written."""
        samples = workload.samples and self._scratch / SAMPLES
        self._workload = replace(workload, model=self._scratch / MODEL, samples=samples)

    def probe(self) -> Probe:
        assert self._board is not None
        return self._board.probe(self._workload)

    def measure(self, plan: Plan, seed: int, retime: bool) -> tuple[Outcome, dict[str, int]]:
        """The outcome, and the sizes of the files that wait to be read."""
        assert self._board is not None
        folder = self._scratch / "job"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        engine = self._scratch / GIVEN_ENGINE if retime else None
        job = Job(workload=self._workload, plan=plan, folder=folder, seed=seed, engine=engine)
        outcome = self._board.measure(job)
        return outcome, {f.name: f.stat().st_size for f in folder.iterdir() if f.is_file()}

    def close(self) -> None:
        if self._board is not None:
            close_board(self._board)
        shutil.rmtree(self._scratch, ignore_errors=True)


def _new_scratch() -> Path:
    """A folder locked for this process's life. Those of killed processes are cleared away."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = cache / "dlasplit" / "scratch"
    root.mkdir(parents=True, exist_ok=True)
    turn = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for folder in root.iterdir():
            if (descriptor := _try_lock(folder)) is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(descriptor)
        scratch = Path(tempfile.mkdtemp(dir=root))
        _try_lock(scratch)
    finally:
        os.close(turn)
    return scratch


def _try_lock(folder: Path) -> int | None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
