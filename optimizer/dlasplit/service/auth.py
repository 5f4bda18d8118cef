"""Letting no request through without the token, before any of its body is read."""

import hmac

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dlasplit.protocol import TOKEN_VARIABLE

COOKIE = "dlasplit"

_OPEN = ("/health", "/sign-in")
_MOST_JSON = 2**20


def is_token(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), token.encode())


def cookie_for(token: str) -> str:
    """A browser sends its cookies to every port of a host, so it is not given the token itself."""
    return hmac.new(token.encode(), b"browser", "sha256").hexdigest()


class AuthMiddleware:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif scope["path"] in _OPEN or self._admits(HTTPConnection(scope)):
            is_upload = scope.get("method") == "PUT"
            await self._app(scope, receive if is_upload else _limited(receive), send)
        else:
            await self._refusal(HTTPConnection(scope))(scope, receive, send)

    def _admits(self, request: HTTPConnection) -> bool:
        headers = request.headers
        if "authorization" in headers:
            scheme, _, given = headers["authorization"].partition(" ")
            return scheme.lower() == "bearer" and is_token(given, self._token)
        # Another site's page may make the browser send the cookie, but not name our origin.
        is_own = headers.get("origin", "").partition("://")[2] == headers.get("host")
        is_known = is_token(request.cookies.get(COOKIE, ""), cookie_for(self._token))
        return is_known and (is_own or request.scope.get("method") == "GET")

    def _refusal(self, request: HTTPConnection) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            return RedirectResponse("/sign-in", 303)
        detail = f"The token is missing or wrong. Set {TOKEN_VARIABLE} to the service's."
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})


def _limited(receive: Receive) -> Receive:
    """A body that is read into memory ends early if it is too long, and is then no JSON."""
    size = 0

    async def limited() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        return message if size <= _MOST_JSON else {"type": "http.request", "body": b"\0"}

    return limited
