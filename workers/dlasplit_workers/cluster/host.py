"""The board's side of a Ray connection. It shares no disk with the driver."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import RunError
from dlasplit_spaces.plan import Plan
from dlasplit_workers.board import JOB_FILES, Board, Job, Load, Outcome, Probe, Workload
from dlasplit_workers.cluster.store import Store
from dlasplit_workers.release import release
from dlasplit_workers.specs import close_board, make_board

CHUNK_BYTES = 8 * 2**20
"""Larger objects overflow a small object store and multiply the actor's memory."""


class BoardHost:
    """The Ray actor that holds one board. The files that it is sent are known by their hashes."""

    def __init__(self) -> None:
        self._board: Board | None = None
        self._store: Store | None = None
        self._job_folder: Path | None = None

    def ping(self) -> None:
        pass

    def open(self, spec: str, environment: Mapping[str, str], wanted: str) -> None:
        """Apart from `__init__`, because Ray reports an error there as the actor's death."""
        if release() != wanted:
            raise RunError(
                f"It has dlasplit {release()}, not {wanted}. Install the same one there."
            )
        os.environ.update(environment)
        self._store = Store()
        self._board = make_board(spec)

    def take(self, digest: str) -> bool:
        return self._files.take(digest)

    def write(self, digest: str, offset: int, chunk: bytes) -> None:
        self._files.write(digest, offset, chunk)

    def seal(self, digest: str) -> None:
        self._files.seal(digest)

    def read(self, name: str, offset: int) -> bytes:
        """A chunk of a file that the last job left."""
        assert self._job_folder is not None
        with (self._job_folder / name).open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)

    def load(self, workload: Workload, samples: str | None) -> None:
        """Take up a workload whose files have been sent."""
        scratch = self._files.scratch
        model = scratch / workload.model_sha256
        self._workload = replace(
            workload, model=model, samples=scratch / samples if samples else None
        )

    def probe(self) -> Probe:
        assert self._board is not None
        return self._board.probe(self._workload)

    def measure(
        self, plan: Plan, seed: int, engine: str | None, load: Load | None
    ) -> tuple[Outcome, dict[str, tuple[int, str]]]:
        """The outcome, and the size and hash of each file that waits to be read."""
        assert self._board is not None
        if self._job_folder:
            shutil.rmtree(self._job_folder, ignore_errors=True)
        # Each job has a new name, since a call that was given up may still write to the last.
        folder = self._job_folder = Path(tempfile.mkdtemp(prefix="job-", dir=self._files.scratch))
        given = self._files.scratch / engine if engine else None
        if load and load.beside:
            load = replace(load, beside=self._files.scratch / load.beside)
        job = Job(
            workload=self._workload, plan=plan, folder=folder, seed=seed, engine=given, load=load
        )
        outcome = self._board.measure(job)
        if given:
            given.unlink(missing_ok=True)
        left = (path for name in JOB_FILES if (path := folder / name).is_file())
        return outcome, {path.name: (path.stat().st_size, sha256(path)) for path in left}

    def close(self) -> None:
        if self._board is not None:
            close_board(self._board)
        if self._store is not None:
            self._store.close()

    @property
    def _files(self) -> Store:
        assert self._store is not None
        return self._store
