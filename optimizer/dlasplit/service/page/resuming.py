"""Resuming a study from the page, unless it would end again at once."""

from dataclasses import dataclass

from dlasplit.selection.snapshot import Snapshot
from dlasplit.service.job_store import JobFolder
from dlasplit.service.page.typed import FieldError, Typed, resume_request
from dlasplit.service.schemas import ResumeRequest
from dlasplit.service.studies import StudyService
from dlasplit.setup.initial_trials import deserves_more_time
from dlasplit.study.scenario import Scenario, settings_in
from dlasplit.study.settings import Baselines
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import count


@dataclass(frozen=True)
class Standing:
    """The settings that the form to resume a study starts with."""

    trials: int | None
    baselines: Baselines
    has_time_limit: bool

    @classmethod
    def of(cls, job: JobFolder) -> "Standing":
        asked = job.read_spec().request.options(job.uploaded)
        given = settings_in(job.study.path) if job.study.is_created() else asked
        baselines = asked.baselines if isinstance(given, Scenario) else given.baselines
        return cls(given.budget.trials, baselines, bool(given.budget.time_s))


def resume(service: StudyService, job: JobFolder, typed: Typed) -> None:
    """Queue an ended job again with what its form changes, or raise `InputError`."""
    asked, standing = resume_request(typed).model_dump(exclude_none=True), Standing.of(job)
    # Any total or time replaces the whole budget, so a total that was left as it is is not sent.
    if asked.get("trials") == standing.trials and "time_s" not in asked:
        asked.pop("trials", None)
    if job.has_ended():
        _check_worthwhile(job, ResumeRequest(**asked))
    service.resume(job, ResumeRequest(**asked))


def _check_worthwhile(job: JobFolder, request: ResumeRequest) -> None:
    """Refuse a total that the study has passed, and a run that would have nothing to do."""
    described, asked = job.describe(), request.model_dump(exclude_none=True)
    if not job.study.is_created():
        if described.state == "finished":
            raise InputError(f"{described.message} That takes a new search.")
        return
    if job.study.holds_scenario():  # its total is that of each model, so any new one may help
        if described.state == "finished" and not asked.keys() & {"trials", "time_s"}:
            raise FieldError("trials", "The search has ended. Give it more builds for each model.")
        return
    study = Snapshot.of(job.study)
    begun, summary = len(study.trials), study.summary()
    more = f"The study has {count(begun, 'trial')} already. Give a total above {begun}."
    if asked.get("trials", begun) < begun:
        raise FieldError("trials", more)

    boards = study.settings.board_settings.with_build_timeout(asked.get("build_timeout_s"))
    has_retries = any(deserves_more_time(trial, boards) for trial in study.trials)
    failed_after_builds = described.state == "failed" and summary.trials.complete
    if not study.ended or has_retries or failed_after_builds:
        return
    has_new_budget = "trials" in asked or "time_s" in asked
    total = asked.get("trials") if has_new_budget else study.settings.budget.trials
    adds_baselines = summary.skipped_baselines and asked.get("baselines") == "all"
    if study.ended.reason in ("converged", "exhausted") and not adds_baselines:
        raise InputError(
            f"{study.ended.message} More trials would not be used. Launch a new search."
        )
    if total and total <= begun:
        raise FieldError("trials", more)
    if study.ended.reason == "time" and not has_new_budget:
        raise FieldError("time_s", "The study's time is used up. Give it more, or a new total.")
