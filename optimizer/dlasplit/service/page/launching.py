"""Launching a search from the form.

The page first asks about what was typed, so that no mistake there costs an upload. Then it sends
the files, and launches.
"""

from contextlib import suppress
from typing import Annotated

from pydantic import BaseModel, Field

from dlasplit.options import is_scenario
from dlasplit.service.job_store import JobFolder
from dlasplit.service.page.file_checks import check_files
from dlasplit.service.page.typed import FieldError, Typed, blaming, search_request
from dlasplit.service.schemas import UPLOAD_PATTERN, SearchRequest
from dlasplit.service.studies import StudyService, study_path
from dlasplit_spaces.errors import InputError

_NO_FOLDERS = (
    " A browser cannot send a folder along with a scenario. Leave it out of the file and give the"
    " calibration samples here, for all models, or launch from the command line."
)


class LaunchForm(BaseModel):
    """The form for a new search, as the page sends it."""

    name: str
    typed: Typed

    upload: Annotated[str, Field(pattern=UPLOAD_PATTERN)] = "0" * 32
    """The upload that has the form's files, once they have been sent."""

    replaces: str | None = None
    """The id of the job of this name that the user has agreed to replace."""


class Occupant(BaseModel):
    """A job that ended before its first trial, and that a launch under its name would replace."""

    id: str
    question: str


class Outlook(BaseModel):
    """What the page must do before it can launch a form in which nothing is wrong."""

    occupant: Occupant | None
    needs_upload: bool


def outlook(service: StudyService, form: LaunchForm) -> Outlook:
    """Check all of a form that can be checked without its files."""
    request, needs_upload = _request(service, form), True
    with suppress(InputError):
        needs_upload = not service.uploads.folder(request.upload)
    return Outlook(occupant=_occupant(service, request.name), needs_upload=needs_upload)


def launch(service: StudyService, form: LaunchForm) -> JobFolder:
    """Check a form and its files, and queue its search."""
    request = _request(service, form)
    try:
        service.check(request)
    except InputError as error:
        hint = _NO_FOLDERS if is_scenario(request.model) and "upload has no" in str(error) else ""
        raise FieldError(_field_of_file_in(str(error), form.typed), f"{error}{hint}") from error
    check_files(request, service.uploads.folder(request.upload))
    with service.supervisor.lock:
        occupant = _occupant(service, request.name)
        if occupant and occupant.id != form.replaces:
            raise FieldError("name", "Another search has just taken this name. Launch again.")
        return service.enqueue(request)


def _request(service: StudyService, form: LaunchForm) -> SearchRequest:
    request = search_request(form.name, form.upload, form.typed)
    with blaming("board"):
        service.config.check_allowed(request.board, None)
    with blaming("metric"):
        service.config.check_allowed(request.board, request.goal.goal().metric)
    if request.start_from:
        with blaming("start_from"):
            study_path(service.job(request.start_from))
    return request


def _field_of_file_in(message: str, typed: Typed) -> str | None:
    """Return the field for which a file was chosen that a message names."""
    chosen = {name: given for name, given in typed.items() if isinstance(given, list)}
    return next((name for name in chosen if any(path in message for path in chosen[name])), None)


def _occupant(service: StudyService, name: str) -> Occupant | None:
    with blaming("name"):
        job = service.vacant_job(name)
    if not job.exists():
        return None
    study = job.describe()
    question = (
        f"{name} is a search of {study.model} that {study.state} before its first trial. "
        "Replacing it deletes its settings, its files and its log."
    )
    return Occupant(id=job.read_id(), question=question)
