"""The service's operations on studies, without the HTTP around them."""

import io
import logging
import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dlasplit.api import analysis, control, studies
from dlasplit.deployment.session import update_scenario
from dlasplit.explain.compare.inputs import engine_at
from dlasplit.explain.records import BestEngine
from dlasplit.explain.wording import UNKNOWN
from dlasplit.goal import Goal, metric_name
from dlasplit.options import OPTIONS, FileKind, is_scenario
from dlasplit.protocol import NO_BUNDLES
from dlasplit.results import Counts, Ending, Summary
from dlasplit.scenario_file import read_scenario_file
from dlasplit.service.config import Config
from dlasplit.service.job_store import STOPPED, JobFolder, JobSpec
from dlasplit.service.schemas import BundleRequest, ResumeRequest, SearchRequest, Study
from dlasplit.service.supervisor import Supervisor
from dlasplit.service.uploads import Uploads
from dlasplit.statuses import error_of_exit_status
from dlasplit.study.folder import StudyFolder
from dlasplit.study.scenario import ScenarioFolder
from dlasplit.study.settings import Budget
from dlasplit.study.status import StatusFile, timestamped_file_handler
from dlasplit.tuner.session import update_settings
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.read import external_files
from dlasplit_spaces.samples.lists import is_list
from dlasplit_workers.board import Identity
from dlasplit_workers.specs import is_simulated

_STOP_WAIT_S = 30


class StudyService:
    """The operations behind the routes under /api/studies."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.uploads, self.supervisor = Uploads(config), Supervisor(config)
        self._drawing = threading.Lock()  # Matplotlib is not safe in threads

    def job(self, name: str) -> JobFolder:
        return JobFolder.existing(self.config.root, name)

    def launch(self, request: SearchRequest) -> JobFolder:
        """Check a request and queue its search. A job that ended with no study frees its name."""
        self.check(request)
        return self.enqueue(request)

    def vacant_job(self, name: str) -> JobFolder:
        """Return the folder for a new job, or raise `InputError` if its name is taken.

        The folder may hold a job that ended with no study, which a new one replaces.
        """
        job = JobFolder(self.config.root, name)
        if job.study.is_created() or (job.exists() and not job.has_ended()):
            raise InputError(
                f"The service has a study {name!r} already. Resume it, or give a new name."
            )
        return job

    def enqueue(self, request: SearchRequest) -> JobFolder:
        """Queue the search of a request that has been checked."""
        with self.supervisor.lock:
            job = self.vacant_job(request.name)
            job.delete()
            job.path.mkdir(parents=True)
            self.uploads.folder(request.upload).rename(job.uploaded)
            job.enqueue(JobSpec(request, time.time()))
        return job

    def stop(self, job: JobFolder) -> None:
        """Tell a job to stop, and wait a while for its worker to end."""
        with self.supervisor.lock:
            job.record_exit(STOPPED)
        deadline = time.monotonic() + _STOP_WAIT_S
        while job.is_running() and time.monotonic() < deadline:
            time.sleep(0.1)

    def resume(self, job: JobFolder, request: ResumeRequest) -> None:
        """Queue an ended job again, with the options that the request changes."""
        changes = request.model_dump(exclude_none=True)
        with self.supervisor.lock:
            search = job.read_spec().request.model_copy(update=changes)
            search.options(job.uploaded)  # raises for a bad value
            if not job.has_ended():
                if changes or job.read_exit():
                    raise InputError(f"The study {job.name!r} is still running. Stop it first.")
                return
            job.log_exit()
            if job.study.is_created():
                budget = Budget(
                    trials=changes.pop("trials", None), time_s=changes.pop("time_s", None)
                )
                with _own_warnings(timestamped_file_handler(job.log)):
                    _update(job.study, budget, changes)
            job.enqueue(JobSpec(search, time.time()))

    def delete(self, job: JobFolder) -> None:
        with self.supervisor.lock:
            if not job.has_ended():
                raise InputError(f"The study {job.name!r} is still running. Stop it first.")
            job.delete()

    def summary(self, job: JobFolder) -> Summary:
        """Return what a job has found, or raise its error if it failed before it had a study."""
        study = job.describe()
        if job.study.is_created():
            is_held_up = study.state in ("queued", "waiting", "failed")
            return replace(
                studies.status(job.study.path), waiting=study.message if is_held_up else None
            )
        summary = _empty_summary(job.read_spec().request, study)
        error = error_of_exit_status(study.exit_status, study.message, lambda: summary)
        if error and study.state == "failed":
            raise error
        return summary

    def log(self, job: JobFolder, trial: int | None, start: int) -> control.LogPiece:
        """Return a piece of the job's log, or of a trial's build log, from byte `start`."""
        if trial is not None:
            return control.read_piece(control.trial_log(job.study, trial), start)
        with self.supervisor.lock:
            if job.has_ended():
                job.log_exit()
            return control.read_piece(job.log, start)

    def best_engine(self, job: JobFolder) -> BestEngine:
        if job.study.holds_scenario():
            raise InputError(f"{job.name} is a study of a deployment. Compare those on its disk.")
        best = engine_at(study_path(job))
        side = replace(best.side, source=job.name)
        return BestEngine(side=side, setup=best.identity, tensorrt=best.tensorrt, rows=best.rows)

    def report(self, job: JobFolder, scratch: Path) -> Path:
        """Write the study's report in the folder `scratch`, and return its path."""
        with self._drawing:
            analysis.report(study_path(job), scratch / "report.html")
        return scratch / "report.html"

    def bundle(
        self, job: JobFolder, request: BundleRequest, scratch: Path
    ) -> tuple[Path, list[str]]:
        """Export a bundle as a zip file in `scratch`. Return its path and the warnings."""
        study = study_path(job)
        goal = self.goal_for(job, request)
        warnings = io.StringIO()
        with _own_warnings(logging.StreamHandler(warnings)):
            studies.write_export(
                study, scratch / "bundle", request.trial, goal, request.runtime, may_use_board=False
            )
        archive = shutil.make_archive(str(scratch / job.name), "zip", scratch / "bundle")
        return Path(archive), warnings.getvalue().splitlines()

    def goal_for(self, job: JobFolder, request: BundleRequest) -> Goal | None:
        """Return the study's goal with a request's changes, or `None` if it makes none."""
        changes = request.model_dump(exclude_unset=True, exclude={"trial", "runtime"})
        return studies.goal_with(job.study.path, changes)

    def check(self, request: SearchRequest) -> None:
        """Refuse all that can be seen to be wrong at once, while the user is still there."""
        self.config.check_allowed(request.board, request.goal.goal().metric)
        request.options(Path())  # raises for a bad value
        if request.start_from:
            study_path(self.job(request.start_from))
        self._check_files(request.upload, list(request.files()))
        if is_scenario(request.model):
            self._check_files(request.upload, list(self._files_of_scenario(request)))

    def _check_files(self, upload: str, files: Sequence[tuple[FileKind, str]]) -> None:
        for _, name in files:
            if not self.uploads.path(upload, name).exists():
                raise InputError(f"The upload has no {name!r}. Send that file first.")
        for kind, name in files:
            self._check_self_contained(upload, kind, name)

    def _files_of_scenario(self, request: SearchRequest) -> Iterator[tuple[FileKind, str]]:
        """Yield the files that an uploaded scenario names, and refuse what only an operator may."""
        try:
            scenario = read_scenario_file(self.uploads.path(request.upload, request.model))
        except InputError as error:
            raise InputError(
                str(error).replace(f"{self.uploads.folder(request.upload)}/", "")
            ) from None
        folder = request.model.removesuffix(Path(request.model).name)
        for entry in scenario.models:
            if entry.bundle:
                raise InputError(NO_BUNDLES)
            self.config.check_allowed(request.board, entry.metric and metric_name(entry.metric))
            for option, names in entry.files().items():
                for name in names:
                    if name.startswith("~"):
                        raise InputError(f"{name!r} is not in the upload. Name a file that is.")
                    yield OPTIONS[option].file or FileKind.PLAIN, folder + name.rstrip("/")

    def _check_self_contained(self, upload: str, kind: FileKind, name: str) -> None:
        """Refuse an uploaded file that could refer to other files of the service's machine."""
        path = self.uploads.path(upload, name)
        if kind is FileKind.SAMPLES and is_list(path):
            raise InputError(f"{name!r} is a list of paths. Upload the samples themselves.")
        if kind is FileKind.MODEL and not is_scenario(name):
            try:
                external_files(path)
            except InputError as error:
                folder = self.uploads.folder(upload)
                raise InputError(str(error).replace(f"{folder}/", "")) from None


def _update(study: StudyFolder, budget: Budget, changes: dict[str, Any]) -> None:
    if study.holds_scenario():
        update_scenario(ScenarioFolder(study.path), budget, **changes)
    else:
        update_settings(study, budget, **changes)
        StatusFile(study.path).post(total=study.read_settings().budget.trials)


def _empty_summary(request: SearchRequest, study: Study) -> Summary:
    """Return the summary of a study that no board has answered yet, which has only a goal."""
    simulated, is_finished = is_simulated(request.board), study.state == "finished"
    waiting = "It is starting." if study.state == "running" else study.message
    return Summary(
        simulated=simulated,
        board=Identity(module=UNKNOWN, tensorrt=UNKNOWN, simulated=simulated),
        goal=request.goal.goal(),
        trials=Counts(complete=0, failed=0, running=0, interrupted=0),
        best=None,
        baselines={},
        trade=None,
        closest=None,
        advice=study.message if is_finished else None,
        noise=None,
        failures=(),
        ended=Ending("unreachable", study.message) if is_finished else None,
        waiting=None if is_finished else waiting,
    )


def study_path(job: JobFolder) -> Path:
    """Return the folder of a job's study, or raise `InputError` if it has none yet."""
    if not job.study.is_created():
        raise InputError(f"The study {job.name!r} has measured nothing. {job.describe().message}")
    return job.study.path


@contextmanager
def _own_warnings(handler: logging.Handler) -> Iterator[None]:
    """Send the warnings that this thread logs to a handler, and close it at the end."""
    thread = threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread and record.levelno >= logging.WARNING)
    logging.getLogger("dlasplit").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("dlasplit").removeHandler(handler)
        handler.close()
