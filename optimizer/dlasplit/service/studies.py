"""What the service does with a study, apart from HTTP."""

import io
import logging
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dlasplit.api import analysis, control, studies
from dlasplit.results import Counts, Ending, Summary
from dlasplit.service.config import Config
from dlasplit.service.job_store import STOPPED, JobExit, JobFolder, JobSpec
from dlasplit.service.schemas import BundleRequest, ResumeRequest, SearchRequest
from dlasplit.service.supervisor import Supervisor
from dlasplit.service.uploads import Uploads
from dlasplit.study.settings import BoardSettings, Budget, SamplerSettings, check_fps
from dlasplit.study.status import timed_file
from dlasplit.tuner.resume import update_settings
from dlasplit_spaces.errors import InputError, RunError
from dlasplit_spaces.model.read import external_files
from dlasplit_spaces.samples.lists import is_list
from dlasplit_spaces.space.definition import PRESETS
from dlasplit_workers.board import Identity
from dlasplit_workers.specs import check_spec


class StudyService:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.uploads, self.supervisor = Uploads(config), Supervisor(config)
        self._drawing = threading.Lock()  # Matplotlib is not safe in threads

    def job(self, name: str) -> JobFolder:
        return JobFolder.existing(self.config.root, name)

    def launch(self, asked: SearchRequest) -> JobFolder:
        self._check(asked)
        job = JobFolder(self.config.root, asked.name)
        with self.supervisor.turn:
            if job.study.is_founded() or (job.exists() and (job.is_running() or not job.verdict())):
                raise InputError(
                    f"The service has a study {job.name!r} already. Resume it, or give a new name."
                )
            job.delete()
            job.path.mkdir(parents=True)
            self.uploads.folder(asked.upload).rename(job.given)
            job.enqueue(JobSpec(asked, time.time()))
        return job

    def stop(self, job: JobFolder) -> None:
        with self.supervisor.turn:
            job.conclude(JobExit(STOPPED, "Stopped."))
        deadline = time.monotonic() + 30
        while job.is_running() and time.monotonic() < deadline:
            time.sleep(0.1)

    def resume(self, job: JobFolder, more: ResumeRequest) -> None:
        changes = more.model_dump(exclude_none=True)
        _check_limits(more)
        with self.supervisor.turn:
            if job.is_running() or not job.verdict():
                if changes or job.verdict():
                    raise InputError(f"The study {job.name!r} is still running. Stop it first.")
                return
            if job.study.is_founded():
                where = {
                    key: changes[key] for key in changes.keys() & {"boards", "build_timeout_s"}
                }
                with _own_warnings(timed_file(job.log)):
                    update_settings(
                        job.study, Budget(trials=more.trials, time_s=more.time_s), **where
                    )
            job.enqueue(JobSpec(job.order().request.model_copy(update=changes), time.time()))

    def delete(self, job: JobFolder) -> None:
        with self.supervisor.turn:
            if job.is_running() or not job.verdict():
                raise InputError(f"The study {job.name!r} is still running. Stop it first.")
            job.delete()

    def summary(self, job: JobFolder) -> Summary:
        """Before its first board answers, a study has a goal and nothing else."""
        now = job.describe()
        waiting = now.message if now.state in ("queued", "waiting", "failed") else None
        if job.study.is_founded():
            return replace(studies.status(job.study.path), waiting=waiting)
        if now.state == "failed":
            raise (RunError if now.exit_status == 1 else InputError)(now.message)
        asked = job.order().request
        is_simulated = asked.board.startswith("sim:")
        return Summary(
            simulated=is_simulated,
            board=Identity(module="unknown", tensorrt="unknown", simulated=is_simulated),
            goal=asked.goal.goal(),
            trials=Counts(complete=0, failed=0, running=0, interrupted=0),
            best=None,
            baselines={},
            trade=None,
            closest=None,
            noise=None,
            failures=(),
            ended=Ending("unreachable", now.message) if now.state == "finished" else None,
            waiting={"running": "It is starting.", "finished": None}.get(now.state, now.message),
        )

    def log(self, job: JobFolder, trial: int | None, start: int) -> control.LogPiece:
        path = job.log if trial is None else control.trial_log(job.study, trial)
        return control.read_piece(path, start)

    def report(self, job: JobFolder, scratch: Path) -> Path:
        with self._drawing:
            analysis.report(_founded(job), scratch / "report.html")
        return scratch / "report.html"

    def bundle(self, job: JobFolder, asked: BundleRequest, scratch: Path) -> tuple[Path, list[str]]:
        """As a zip file, with the warnings of its export."""
        study = _founded(job)
        changes = asked.model_dump(exclude_unset=True, exclude={"trial", "runtime"})
        goal = replace(job.study.read_settings().goal, **changes) if changes else None
        with _own_warnings(logging.StreamHandler(said := io.StringIO())):
            studies.export(
                study, scratch / "bundle", trial=asked.trial, goal=goal, runtime=asked.runtime
            )
        return Path(
            shutil.make_archive(str(scratch / job.name), "zip", scratch / "bundle")
        ), said.getvalue().splitlines()

    def _check(self, asked: SearchRequest) -> None:
        """All that can be refused at once, while the user is still there."""
        self.config.check_allowed(asked.board, asked.goal.goal().metric)
        check_spec(asked.board)
        SamplerSettings(sampler=asked.sampler, seed=asked.seed, front=asked.front)
        _check_limits(asked)
        check_fps(asked.fps)
        if asked.start_from:
            _founded(self.job(asked.start_from))
        models = [name for name in (asked.model, asked.beside) if name is not None]
        for name in (*models, *asked.calib, *[asked.space] * (asked.space not in PRESETS)):
            if not self.uploads.path(asked.upload, name).exists():
                raise InputError(f"The upload has no {name!r}. Send that file first.")
        for name in asked.calib:
            # A list could name any file of this machine. The command sends the files themselves.
            if is_list(self.uploads.path(asked.upload, name)):
                raise InputError(f"{name!r} is a list of paths. Upload the samples themselves.")
        try:
            for name in models:
                external_files(self.uploads.path(asked.upload, name))
        except InputError as error:
            folder = self.uploads.folder(asked.upload)
            raise InputError(str(error).replace(f"{folder}/", "")) from None


def _check_limits(asked: ResumeRequest) -> None:
    Budget(trials=asked.trials, time_s=asked.time_s)
    if asked.build_timeout_s is not None:
        BoardSettings(board=None, build_timeout_s=asked.build_timeout_s)


def _founded(job: JobFolder) -> Path:
    if not job.study.is_founded():
        raise InputError(f"The study {job.name!r} has measured nothing. {job.describe().message}")
    return job.study.path


@contextmanager
def _own_warnings(handler: logging.Handler) -> Iterator[None]:
    """Give a handler those that this thread logs."""
    thread = threading.get_ident()
    handler.addFilter(lambda record: record.thread == thread and record.levelno >= logging.WARNING)
    logging.getLogger("dlasplit").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("dlasplit").removeHandler(handler)
        handler.close()
