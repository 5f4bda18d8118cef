"""The pages, and the routes under /page that their scripts call. Those are no part of the API."""

import hashlib
from contextlib import suppress
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Body, Depends, Query, Request, Response
from fastapi.responses import HTMLResponse

from dlasplit.api.control import LogPiece
from dlasplit.deployment.snapshot import ScenarioSnapshot
from dlasplit.explain import deployment_tables, wording
from dlasplit.selection.snapshot import Snapshot
from dlasplit.service.auth import own_page
from dlasplit.service.job_store import JobFolder
from dlasplit.service.page import launching, resuming
from dlasplit.service.page.findings import findings_of
from dlasplit.service.page.form import resume_fields, search_sections
from dlasplit.service.page.rendering import rendered
from dlasplit.service.page.typed import Typed
from dlasplit.service.page.wording import in_page_words
from dlasplit.service.routes import ExistingJob, Scratch, Service, bundle_response
from dlasplit.service.schemas import BundleRequest, Study, Whole
from dlasplit.statuses import EXIT_NO_PLAN, NoSuchStudy
from dlasplit_spaces.errors import DlasplitError, InputError

pages = APIRouter(include_in_schema=False)
parts = APIRouter(prefix="/page", include_in_schema=False)


class Listed(NamedTuple):
    """A study as the page lists it."""

    id: str
    study: Study

    @property
    def lacks_plan(self) -> bool:
        """Whether the search measured engines and ended, and none keeps the limits."""
        return self.study.exit_status == EXIT_NO_PLAN and self.study.finished > 0


def _same_job(job: ExistingJob, id: str) -> JobFolder:
    """Return the job that the page means, and never a later one of the same name."""
    if job.read_id() != id:
        raise NoSuchStudy(f"That study was deleted, and {job.name!r} now names another.")
    return job


SameJob = Annotated[JobFolder, Depends(_same_job)]
_STUDY = "/studies/{name}/{id}"


@pages.get("/sign-in")
def sign_in_page(next: str = "/") -> HTMLResponse:
    return rendered("sign-in.html", link=own_page(next))


@pages.get("/")
def front_page() -> HTMLResponse:
    return rendered("front.html", sections=search_sections())


@pages.get("/studies/{name}")
def study_page(job: ExistingJob) -> HTMLResponse:
    return rendered("study.html", name=job.name, id=job.read_id())


@parts.get("/overview")
def overview(service: Service, request: Request) -> HTMLResponse:
    listed = []
    for job in sorted(JobFolder.every(service.config.root), key=lambda job: job.name.lower()):
        with suppress(InputError, FileNotFoundError):  # the job is being deleted
            listed.append(Listed(job.read_id(), job.describe()))
    return rendered("overview.html", listed=listed, boards=request.app.state.monitor.boards())


@parts.post("/outlook")
def look_ahead(form: launching.LaunchForm, service: Service) -> launching.Outlook:
    return launching.outlook(service, form)


@parts.post("/launch")
def launch(form: launching.LaunchForm, service: Service) -> Study:
    return launching.launch(service, form).describe()


@parts.get(_STUDY)
def findings(job: SameJob, request: Request) -> Response:
    """Return the body of a study's view. Its trials are read only if its search has moved on."""
    item = Listed(job.read_id(), job.describe())
    log_size = job.log.stat().st_size if job.log.exists() else 0
    version = f'"{hashlib.sha256(ascii((item, log_size)).encode()).hexdigest()}"'
    if request.headers.get("if-none-match") == version:
        return Response(status_code=304)
    found = deployed = trouble = None
    try:
        if job.study.holds_scenario():
            deployed = ScenarioSnapshot.of(job.study.path).summary()
        elif job.study.is_created():
            found = findings_of(Snapshot.of(job.study))
    except DlasplitError as error:
        trouble = str(error)
    page = rendered(
        "findings.html",
        item=item,
        found=found,
        deployed=deployed,
        tables=deployment_tables,
        source=deployed and wording.source(deployed),
        trouble=trouble,
        asked=job.read_spec().request.goal.goal(),
        warnings=job.read_warnings(),
    )
    if not trouble:
        page.headers["ETag"] = version
    return page


@parts.delete(_STUDY, status_code=204)
def delete(job: SameJob, service: Service) -> None:
    service.delete(job)


@parts.post(f"{_STUDY}/stop", status_code=204)
def stop(job: SameJob, service: Service) -> None:
    service.stop(job)


@parts.get(f"{_STUDY}/resume")
def resume_form(job: SameJob) -> HTMLResponse:
    standing = resuming.Standing.of(job)
    return rendered("resume.html", study=job.describe(), standing=standing, fields=resume_fields())


@parts.post(f"{_STUDY}/resume", status_code=204)
def resume(job: SameJob, service: Service, typed: Annotated[Typed, Body()]) -> None:
    resuming.resume(service, job, typed)


@parts.get(f"{_STUDY}/log")
def log(job: SameJob, id: str, service: Service, start: Whole = 0) -> LogPiece:
    with service.supervisor.lock:
        return service.log(_same_job(job, id), None, start)


@parts.get(f"{_STUDY}/bundle")
def bundle(
    job: SameJob, service: Service, query: Annotated[BundleRequest, Query()], scratch: Scratch
) -> Response:
    archive, warnings = service.bundle(job, query, scratch)
    return bundle_response(archive, list(map(in_page_words, warnings)))


@parts.get(f"{_STUDY}/offers")
def offers(job: SameJob, service: Service, query: Annotated[BundleRequest, Query()]) -> Response:
    """Return the plans to offer in place of a bundle for which no plan keeps the limits."""
    if job.study.holds_scenario():
        raise InputError("No deployment keeps every limit. The study's page offers the closest.")
    found = findings_of(Snapshot.of(job.study), service.goal_for(job, query))
    return rendered("offers.html", item=Listed(job.read_id(), job.describe()), found=found)
