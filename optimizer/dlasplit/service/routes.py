"""The service's routes under /api."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path as FilePath
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from fastapi.security import HTTPBearer

from dlasplit.api.control import LogPiece
from dlasplit.explain.records import BestEngine
from dlasplit.protocol import NAME_PATTERN, WARNINGS_HEADER
from dlasplit.results import Summary
from dlasplit.service.auth import is_browsing
from dlasplit.service.job_store import JobFolder
from dlasplit.service.schemas import (
    UPLOAD_PATTERN,
    Boards,
    BundleRequest,
    Refusal,
    ResumeRequest,
    SearchRequest,
    Study,
    Upload,
    Whole,
)
from dlasplit.service.studies import StudyService

ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal, "description": meaning}
    for status, meaning in {
        400: "Bad input",
        401: "The token is missing or wrong",
        404: "There is no such study",
        409: "No plan meets the limits",
        413: "The upload is too large",
        422: "The request does not fit the schema",
        503: "The disk or the database failed, or the search did",
    }.items()
}
_BYTES = {"schema": {"type": "string", "format": "binary"}}

api = APIRouter(
    prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))], responses=ERROR_RESPONSES
)


def _service(request: Request) -> StudyService:
    service: StudyService = request.app.state.service
    return service


Service = Annotated[StudyService, Depends(_service)]


def _job(name: Annotated[str, Path(pattern=NAME_PATTERN)], service: Service) -> JobFolder:
    return service.job(name)


def _scratch(service: Service) -> Iterator[FilePath]:
    """Yield a temporary folder that lasts until the answer has been sent."""
    folder = FilePath(tempfile.mkdtemp(dir=service.config.root / "uploads"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


ExistingJob = Annotated[JobFolder, Depends(_job)]
Scratch = Annotated[FilePath, Depends(_scratch)]


@api.get("/boards")
def list_boards(request: Request) -> Boards:
    boards: Boards = request.app.state.monitor.boards()
    return boards


@api.post("/uploads", status_code=201)
def begin_upload(service: Service) -> Upload:
    """Create a place for one search's model, space file and samples. It lasts for a day."""
    return Upload(id=service.uploads.begin(), max_bytes=service.config.max_upload_bytes)


@api.put(
    "/uploads/{upload}/{path:path}",
    status_code=204,
    openapi_extra={"requestBody": {"content": {"application/octet-stream": _BYTES}}},
)
async def upload_file(
    upload: Annotated[str, Path(pattern=UPLOAD_PATTERN)],
    path: str,
    request: Request,
    service: Service,
) -> None:
    """Add a file to an upload. The body is the file itself."""
    await service.uploads.receive(upload, path, request.stream())


@api.get("/studies")
def list_studies(service: Service) -> list[Study]:
    return [job.describe() for job in JobFolder.every(service.config.root)]


@api.post("/studies", status_code=201)
def launch_search(search: SearchRequest, service: Service) -> Study:
    """Queue a search of the files in an upload."""
    return service.launch(search).describe()


@api.get("/studies/{name}")
def watch_study(job: ExistingJob) -> Study:
    """Return a study's state and progress."""
    return job.describe()


@api.delete("/studies/{name}", status_code=204)
def delete_study(job: ExistingJob, service: Service) -> None:
    """Delete a study with its engines. Trials that are kept in PostgreSQL stay there."""
    service.delete(job)


@api.get("/studies/{name}/summary")
def read_summary(job: ExistingJob, service: Service) -> Summary:
    """Return what `dlasplit status --json` prints."""
    return service.summary(job)


@api.post("/studies/{name}/stop")
def stop_study(job: ExistingJob, service: Service) -> Study:
    service.stop(job)
    return job.describe()


@api.post("/studies/{name}/resume")
def resume_study(job: ExistingJob, service: Service, more: ResumeRequest | None = None) -> Study:
    service.resume(job, more or ResumeRequest())
    return job.describe()


@api.get("/studies/{name}/log")
def read_log(
    job: ExistingJob, service: Service, start: Whole = 0, trial: Whole | None = None
) -> LogPiece:
    """Return the search's own log or a trial's build log, from byte `start`."""
    return service.log(job, trial, start)


@api.get("/studies/{name}/best-engine")
def read_best_engine(job: ExistingJob, service: Service) -> BestEngine:
    """Return the latency and the profile of the best plan, which `compare` takes."""
    return service.best_engine(job)


@api.get("/studies/{name}/report", responses={200: {"content": {"text/html": {}}}})
def download_report(job: ExistingJob, service: Service, scratch: Scratch) -> HTMLResponse:
    sandboxed = {"Content-Security-Policy": "sandbox allow-scripts"}
    return HTMLResponse(service.report(job, scratch).read_bytes(), headers=sandboxed)


@api.get("/studies/{name}/bundle", responses={200: {"content": {"application/zip": _BYTES}}})
def download_bundle(
    job: ExistingJob,
    service: Service,
    query: Annotated[BundleRequest, Query()],
    scratch: Scratch,
    request: Request,
) -> Response:
    """Return a bundle. A browser is sent to the study's page, which shows any warnings first."""
    if is_browsing(request):
        wanted = urlencode({"bundle": request.url.query})
        return RedirectResponse(f"/studies/{job.name}?{wanted}", 303)
    return bundle_response(*service.bundle(job, query, scratch))


def bundle_response(archive: FilePath, warnings: list[str]) -> FileResponse:
    headers = {WARNINGS_HEADER: json.dumps(warnings)}
    return FileResponse(
        archive, headers=headers, media_type="application/zip", filename=archive.name
    )
