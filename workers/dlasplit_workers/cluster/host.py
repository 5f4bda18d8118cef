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
from dlasplit_workers.board import (
    JOB_FILES,
    Arrangement,
    Board,
    DeployedEngine,
    Job,
    Load,
    Outcome,
    Probe,
    Workload,
)
from dlasplit_workers.machine.store import Store
from dlasplit_workers.release import release
from dlasplit_workers.specs import close_board, make_board


class BoardHost:
    """The Ray actor that holds one board. Files that are sent to it are named by their hashes."""

    def __init__(self) -> None:
        self._board: Board | None = None
        self._store: Store | None = None
        self._job_folder: Path | None = None

    def ping(self) -> None:
        """Return at once, to show that the actor is alive."""
        pass

    def open(self, spec: str, environment: Mapping[str, str], driver_release: str) -> None:
        """Create the board, provided that this machine has the driver's release of dlasplit.

        This is not done in `__init__`, because Ray reports an error there as the actor's death.
        """
        if release() != driver_release:
            raise RunError(
                f"It has dlasplit {release()}, not {driver_release}. Install the same one there."
            )
        os.environ.update(environment)
        self._store = Store()
        self._board = make_board(spec)

    def take(self, digest: str) -> bool:
        """Use the cached file with this hash, and return whether there is one."""
        return self._files.take(digest)

    def write(self, digest: str, offset: int, chunk: bytes) -> None:
        """Append a chunk to a file that is being received."""
        self._files.write(digest, offset, chunk)

    def seal(self, digest: str) -> None:
        """Check a file that has been received, and add it to the cache."""
        self._files.seal(digest)

    def read(self, name: str, offset: int) -> bytes:
        """Return a chunk of a file that the last job left."""
        assert self._job_folder is not None
        return self._files.read(self._job_folder / name, offset)

    def load(self, workload: Workload, samples: str | None) -> None:
        """Set the workload for the calls that follow. Its files must have been sent.

        `samples` is the hash of the samples' file.
        """
        scratch = self._files.scratch
        model = scratch / workload.model_sha256
        self._workload = replace(
            workload, model=model, samples=scratch / samples if samples else None
        )

    def probe(self) -> Probe:
        assert self._board is not None
        return self._board.probe(self._workload)

    def measure(
        self,
        plan: Plan,
        seed: int,
        engine: str | None,
        load: Load | None,
        inputs: str | None,
        deployment: tuple[DeployedEngine, ...],
        arrangement: Arrangement,
        loadable: bool = False,
    ) -> tuple[Outcome, dict[str, tuple[int, str]]]:
        """Run a job, and return its outcome with the size and hash of each file that it left.

        `engine`, `load.beside`, `inputs` and the deployment's engines are the hashes of files that
        have been sent. The job's files can be read until the next job starts.
        """
        assert self._board is not None
        if self._job_folder:
            shutil.rmtree(self._job_folder, ignore_errors=True)
        # Each job has a new name, since a call that was given up may still write to the last.
        folder = self._job_folder = Path(tempfile.mkdtemp(prefix="job-", dir=self._files.scratch))
        engine_file = self._files.scratch / engine if engine else None
        if load and load.beside:
            load = replace(load, beside=self._files.scratch / load.beside)
        job = Job(
            workload=self._workload,
            plan=plan,
            folder=folder,
            seed=seed,
            engine=engine_file,
            load=load,
            inputs=self._files.scratch / inputs if inputs else None,
            deployment=tuple(
                replace(each, engine=each.engine and self._files.scratch / each.engine)
                for each in deployment
            ),
            arrangement=arrangement,
            loadable=loadable,
        )
        outcome = self._board.measure(job)
        for file in filter(None, (engine_file, *(each.engine for each in job.deployment))):
            file.unlink(missing_ok=True)
        if inputs:
            self._files.keep_if_room(inputs)
        results = (path for name in JOB_FILES if (path := folder / name).is_file())
        return outcome, {path.name: (path.stat().st_size, sha256(path)) for path in results}

    def close(self) -> None:
        if self._board is not None:
            close_board(self._board)
        if self._store is not None:
            self._store.close()

    @property
    def _files(self) -> Store:
        assert self._store is not None
        return self._store
