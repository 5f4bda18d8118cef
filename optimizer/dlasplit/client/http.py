"""Requests to the service, whose refusals become the errors that a local command raises."""

from typing import Any

import requests

from dlasplit.protocol import users_token
from dlasplit.results import NoPlanError, Summary
from dlasplit_spaces.errors import DlasplitError, InputError, Outage, RunError

_CONNECT_S, _ANSWER_S = 10, 600


class Client:
    def __init__(self, server: str, *, needs_token: bool = True) -> None:
        self.url = (server if "://" in server else f"http://{server}").strip().rstrip("/")
        self._session = requests.Session()
        if needs_token:
            self._session.auth = _Bearer(users_token())

    def json(self, method: str, path: str, **options: Any) -> Any:
        try:
            return self.ask(method, path, **options).json()
        except requests.JSONDecodeError:
            raise self._stranger() from None

    def ask(self, method: str, path: str, **options: Any) -> requests.Response:
        options |= {"timeout": (_CONNECT_S, _ANSWER_S), "allow_redirects": False}
        try:
            answer = self._session.request(method, self.url + path, **options)
        except ValueError:
            raise InputError(f"{self.url!r} is no URL. Write it like http://head:8750.") from None
        except requests.RequestException as error:
            raise self.silence() from error
        if answer.status_code >= 300:
            raise self._refusal(answer)
        return answer

    def silence(self) -> Outage:
        return Outage(
            f"The service at {self.url} does not answer. "
            "Check the address, and that `dlasplit serve` runs there."
        )

    def _refusal(self, answer: requests.Response) -> DlasplitError:
        try:
            body = answer.json()
            detail = str(body["detail"])
        except (ValueError, LookupError, TypeError):
            return self.silence() if answer.status_code >= 500 else self._stranger()
        if answer.status_code == 409:
            from dlasplit.study.serialization import load

            return NoPlanError(detail, load(Summary, body["summary"]))
        return RunError(detail) if answer.status_code >= 500 else InputError(detail)

    def _stranger(self) -> InputError:
        return InputError(f"{self.url} answers, but not as dlasplit does. Check the address.")


class _Bearer(requests.auth.AuthBase):
    """As a plain header, the token would give way to an entry in ~/.netrc."""

    def __init__(self, token: str) -> None:
        self._token = token

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request
