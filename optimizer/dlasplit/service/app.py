"""The web application: its pages, its errors, and the threads that live as long as it does."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.requests import ClientDisconnect

from dlasplit.doctor.versions import versions
from dlasplit.results import NoPlanError
from dlasplit.service.auth import COOKIE, AuthMiddleware, cookie_for, is_token
from dlasplit.service.boards import ClusterMonitor
from dlasplit.service.config import Config
from dlasplit.service.form import form_fields
from dlasplit.service.routes import ERROR_RESPONSES, api
from dlasplit.service.schemas import Health, SignIn
from dlasplit.service.studies import StudyService
from dlasplit.statuses import http_status_of
from dlasplit.study.serialization import dump
from dlasplit_spaces.errors import DlasplitError

_WEB = Path(__file__).with_name("web")
_MONTH_S = 30 * 86400


def make_app(config: Config) -> FastAPI:
    """Create the application, which runs the job supervisor and the cluster monitor."""
    service, monitor = StudyService(config), ClusterMonitor(config)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        shutdown = threading.Event()
        for work in (service.supervisor.run, monitor.run):
            threading.Thread(target=work, args=(shutdown,), daemon=True).start()
        yield
        shutdown.set()

    app: FastAPI = FastAPIOffline(
        title="dlasplit", version=version("dlasplit"), lifespan=lifespan, redoc_url=None
    )
    app.state.service, app.state.monitor = service, monitor
    app.add_middleware(AuthMiddleware, token=config.token)
    for kind in (DlasplitError, RequestValidationError, OSError, ClientDisconnect):
        app.add_exception_handler(kind, _refusal)
    app.include_router(api)
    app.mount("/web", StaticFiles(directory=_WEB))

    @app.get("/health")
    def health() -> Health:
        return Health(**versions())

    @app.post("/sign-in", status_code=204, responses=ERROR_RESPONSES)
    def sign_in(given: SignIn, response: Response) -> None:
        """Give a browser a cookie that stands in for the token."""
        if not is_token(given.token.strip(), config.token):
            raise HTTPException(401, "That is not the service's token.")
        cookie = cookie_for(config.token)
        response.set_cookie(COOKIE, cookie, _MONTH_S, httponly=True, samesite="strict")

    @app.get("/sign-in", include_in_schema=False)
    def sign_in_page() -> FileResponse:
        return FileResponse(_WEB / "sign-in.html")

    @app.get("/", include_in_schema=False)
    def front_page() -> HTMLResponse:
        own_origin_only = "default-src 'self'; img-src data:; frame-ancestors 'none'"
        page = (_WEB / "index.html").read_text(encoding="utf-8")
        return HTMLResponse(
            page.replace("<!-- fields -->", form_fields()),
            headers={"Content-Security-Policy": own_origin_only},
        )

    return app


def _refusal(_: Request, error: Exception) -> Response:
    """Turn an error into an answer with the body of a `Refusal`."""
    status = http_status_of(error)
    detail = str(error)
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"][1:])) or problem["loc"][0]
        status, detail = 422, f"The request's {where} is wrong: {problem['msg']}."
    elif isinstance(error, OSError):
        detail = f"The service's disk failed: {error.strerror}. Tell its operator."
    summary = dump(error.summary) if isinstance(error, NoPlanError) else None
    printable = detail.encode(errors="replace").decode()
    return JSONResponse({"detail": printable, "summary": summary}, status)
