"""What the service keeps about each search, beside its study. It has no other state."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from dlasplit.api.control import read_piece
from dlasplit.service.schemas import SearchRequest, State, Study
from dlasplit.study.folder import StudyFolder
from dlasplit.study.serialization import read_record_file, write_record_file
from dlasplit.study.status import StatusFile
from dlasplit_spaces.errors import InputError

STOPPED = 130
STARTS_AGAIN = "The search starts again."
TRIES_AGAIN = "The service tries again by itself."

_STATES: dict[int, State] = {0: "finished", 3: "finished", STOPPED: "stopped"}


class NoSuchStudy(InputError):
    pass


@dataclass(frozen=True)
class JobSpec:
    request: SearchRequest
    since: float
    """Its place in the queue."""


@dataclass(frozen=True)
class JobExit:
    """A job that has one is not started again."""

    exit_status: int
    message: str


class JobFolder:
    def __init__(self, root: Path, name: str) -> None:
        self.root, self.name = root, name
        self.path = root / "jobs" / name
        self.given = self.path / "given"
        self.log = self.path / "job.log"
        self.output = self.path / "output.log"
        """What Ray and other libraries printed in the last run."""

        self.study = StudyFolder(root / "studies" / name)
        self._order = self.path / "order.json"
        self._verdict = self.path / "verdict.json"

    @classmethod
    def existing(cls, root: Path, name: str) -> "JobFolder":
        if not (job := cls(root, name)).exists():
            raise NoSuchStudy(f"The service has no study {name!r}. Its web page lists them.")
        return job

    @classmethod
    def every(cls, root: Path) -> list["JobFolder"]:
        """In the order of the queue."""
        found = []
        for path in root.glob("jobs/*/order.json"):
            with suppress(InputError):  # it is being deleted
                found.append(((job := cls(root, path.parent.name)).order().since, job))
        return [job for _, job in sorted(found, key=lambda pair: pair[0])]

    def exists(self) -> bool:
        return self._order.exists()

    def order(self) -> JobSpec:
        return read_record_file(self._order, JobSpec)

    def enqueue(self, order: JobSpec) -> None:
        write_record_file(self._order, order)
        self._verdict.unlink(missing_ok=True)

    def verdict(self) -> JobExit | None:
        return read_record_file(self._verdict, JobExit) if self._verdict.exists() else None

    def conclude(self, verdict: JobExit) -> None:
        if not self._verdict.exists():
            write_record_file(self._verdict, verdict)

    def delete(self) -> None:
        self._order.unlink(missing_ok=True)
        shutil.rmtree(self.study.path, ignore_errors=True)
        shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def locked(self, mode: int = fcntl.LOCK_EX) -> Iterator[IO[bytes] | None]:
        """The lock that a job's process holds for its life, or `None` if one does."""
        with (self.path / "lock").open("ab") as file:
            try:
                fcntl.flock(file, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                yield None
            else:
                yield file

    def is_running(self) -> bool:
        with self.locked(fcntl.LOCK_SH) as lock:
            return lock is None

    def describe(self) -> Study:
        is_running, verdict, news = (
            self.is_running(),
            self.verdict(),
            StatusFile(self.study.path).read(),
        )
        said = self._last_words()
        state: State
        if verdict and is_running:
            state = "stopping" if verdict.exit_status == STOPPED else "running"
        elif verdict:
            state = _STATES.get(verdict.exit_status, "failed")
        elif said.endswith(TRIES_AGAIN):
            state = "waiting"
        else:
            state = "queued" if not is_running else "waiting" if news.waiting else "running"
        message = verdict.message if verdict else news.waiting if state == "waiting" else None
        return Study(
            name=self.name,
            model=Path(self.order().request.model).name,
            state=state,
            message=message
            or said
            or ("It is starting." if is_running else "Waiting for its turn."),
            exit_status=verdict.exit_status if verdict and not is_running else None,
            board=news.identity,
            finished=news.finished,
            total=news.total,
            best_latency_ms=news.best_latency_ms,
        )

    def _last_words(self) -> str:
        size = self.log.stat().st_size if self.log.exists() else 0
        tail = read_piece(self.log, max(0, size - 2000)).text
        lines = (line.split(" ", 2)[-1] for line in reversed(tail.splitlines()))
        return next((line for line in lines if line != STARTS_AGAIN), "")
