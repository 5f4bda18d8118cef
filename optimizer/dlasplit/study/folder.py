"""The folder of a study: its files, and the lock that lets only one process run it.

The folder holds no path to itself, so it can be moved. `study.json` is written last, and a folder
without it has no trial yet.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from dlasplit.study.accuracy import EXPECTED_FILE, SAMPLES_FILE
from dlasplit.study.serialization import read_record_file, write_record_file
from dlasplit.study.server import DatabaseServer
from dlasplit.study.settings import BoardSettings, Settings
from dlasplit.study.status import SEARCH_LOG_FILE, STATUS_FILE, STOP_FILE
from dlasplit.study.trials import BuildRecord
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.space.records import SearchSpace
from dlasplit_workers.board import CALIBRATION_FILE, Workload

_UNSAVED = "record.json"
_OTHER_FILES = (
    CALIBRATION_FILE,
    SAMPLES_FILE,
    EXPECTED_FILE,
    STATUS_FILE,
    SEARCH_LOG_FILE,
    STOP_FILE,
)


class StudyFolder:
    """The paths of a study's files, with methods that read and write them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.model = self.path / "model.onnx"
        self.database = self.path / "study.db"
        self.beside_model = self.path / "model-beside.onnx"
        self.beside = self.path / "trials" / "beside"
        self.validation = self.path / "trials" / "validation"
        self.models = self.path / "models"
        self.earlier_trials = self.path / "earlier-trials.json"
        self._beside_graph = self.path / "beside.json"
        self._settings = self.path / "study.json"
        self._space = self.path / "space.json"
        self._storage = self.path / "storage.json"
        self._lock = self.path / "dlasplit.lock"

    def trial(self, number: int) -> Path:
        """Return the folder that holds a trial's log, engine and timing cache."""
        return self.path / "trials" / f"{number:04d}"

    def is_created(self) -> bool:
        return os.access(self._settings, os.F_OK)

    def holds_scenario(self) -> bool:
        """Tell whether this is the study of a scenario, which has a study for each model."""
        return self.is_created() and not self._space.exists() and self.models.is_dir()

    def next_step(self) -> str:
        """Return what the user should do after a run was cut short, for an error message."""
        return "resume the study" if self.is_created() else "search again"

    def workload(
        self,
        model: Path,
        model_sha256: str,
        graph: Graph,
        boards: BoardSettings,
        *,
        scales: Mapping[str, float] | None = None,
        timing_only: bool = False,
        samples: str | None = None,
        body_outputs: Sequence[str] = (),
    ) -> Workload:
        """Describe one of the study's models for a board. `samples` names a file of the study."""
        return Workload(
            graph=graph,
            model=model.absolute(),
            model_sha256=model_sha256,
            scales=scales or {},
            timing_only=timing_only,
            dla_core=boards.dla_core,
            build_timeout_s=boards.build_timeout_s,
            max_build_s=boards.max_build_s,
            samples=(self.path / samples).absolute() if samples else None,
            exposed=tuple(
                n for n in body_outputs if n in graph.producer and n not in graph.outputs
            ),
            plugins=boards.plugins,
        )

    def beside_workload(self, settings: Settings) -> Workload:
        """Describe the background model for a board."""
        assert settings.beside
        graph = read_record_file(self._beside_graph, Graph)
        return self.workload(
            self.beside_model, settings.beside.model_sha256, graph, settings.board_settings
        )

    def write_beside_graph(self, graph: Graph) -> None:
        write_record_file(self._beside_graph, graph, indent=None)

    def read_settings(self) -> Settings:
        if not self._settings.is_file():
            if self._lock.exists() and self.is_running():
                raise InputError(f"The search in {self.path} is still starting. Try again soon.")
            if self._lock.exists():
                raise InputError(
                    f"The search in {self.path} stopped before its first build. "
                    "Run `dlasplit search` again."
                )
            raise InputError(
                f"{self.path} is no study: it has no {self._settings.name}. "
                "Give the folder that `dlasplit search --study` made."
            )
        if self.holds_scenario():
            raise InputError(
                f"{self.path} is the study of a scenario, and this takes that of one model. "
                f"Give one of the folders in {self.models}."
            )
        return read_record_file(self._settings, Settings)

    def write_settings(self, settings: Settings) -> None:
        write_record_file(self._settings, settings, indent=2)

    def read_space(self) -> SearchSpace:
        return read_record_file(self._space, SearchSpace)

    def write_space(self, space: SearchSpace) -> None:
        write_record_file(self._space, space, indent=None)

    def read_unsaved(self, number: int) -> BuildRecord | None:
        """Return a trial's record if it was written to disk but never reached the database."""
        path = self.trial(number) / _UNSAVED
        return read_record_file(path, BuildRecord) if path.exists() else None

    @contextmanager
    def saving(self, number: int, record: BuildRecord) -> Iterator[None]:
        """Keep a record on disk until the block has put it in the database."""
        write_record_file(self.trial(number) / _UNSAVED, record, indent=None)
        yield
        (self.trial(number) / _UNSAVED).unlink()

    def read_storage(self) -> DatabaseServer | None:
        return read_record_file(self._storage, DatabaseServer) if self._storage.exists() else None

    def write_storage(self, storage: DatabaseServer) -> None:
        """Write `storage.json` so that only its owner can read it. The URL may hold a password."""
        self._storage.with_name(f"{self._storage.name}.part").touch(0o600)
        write_record_file(self._storage, storage, indent=2)

    @contextmanager
    def creating(self) -> Iterator[None]:
        """Create the folder and lock it. Remove it if the block ends with no settings written."""
        if self._settings.exists():
            raise InputError(
                f"{self.path} already holds a study. "
                "Go on with `dlasplit resume`, or give --study a new folder."
            )
        existed = self.path.exists()
        if (
            existed
            and not self._lock.exists()
            and (self.path.is_file() or any(self.path.iterdir()))
        ):
            raise InputError(f"{self.path} is not an empty folder. Give --study a new one.")
        self.path.mkdir(parents=True, exist_ok=True)
        with self.locked():
            if self._settings.exists():
                raise InputError(f"Another search took {self.path}. Give --study a new folder.")
            try:
                self._delete(self.database, self._storage, self.earlier_trials)
                shutil.rmtree(self.models, ignore_errors=True)
                yield
            finally:
                if not self._settings.exists():
                    self._delete(self.database, self._space, self._settings, self.model)
                    self._delete(self._storage, self._beside_graph, self.earlier_trials)
                    self._delete(*self.path.glob("*model-*.onnx"), *self.path.glob("model-*.npz"))
                    self._delete(*(self.path / name for name in _OTHER_FILES))
                    shutil.rmtree(self.models, ignore_errors=True)
                    self._lock.unlink()
                    if not existed:
                        shutil.rmtree(self.path, ignore_errors=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the lock that makes this process the study's only writer.

        The kernel releases the lock when its holder dies.
        """
        with self._lock.open("a") as file:
            for _ in range(10):  # `is_running` holds it for an instant
                with suppress(BlockingIOError):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.05)
            else:
                raise InputError(
                    f"Another dlasplit is running the study {self.path}. "
                    "Watch it with `dlasplit status`, or end it with `dlasplit stop`."
                )
            (self.path / STOP_FILE).unlink(missing_ok=True)
            try:
                yield
            finally:
                (self.path / STOP_FILE).unlink(missing_ok=True)

    def is_running(self) -> bool:
        """Tell whether some process holds the study's lock."""
        try:
            with self._lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def _delete(self, *files: Path) -> None:
        """Delete files, together with their drafts and journals."""
        for file in files:
            for ending in ("", ".part", "-journal"):
                file.with_name(file.name + ending).unlink(missing_ok=True)
