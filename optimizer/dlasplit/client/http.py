"""Requests to the service, whose refusals become the errors that a local command raises."""

from typing import Any

import requests

from dlasplit.protocol import users_token
from dlasplit.results import Summary
from dlasplit.statuses import error_of_http_status
from dlasplit_spaces.errors import DlasplitError, InputError, Outage

_CONNECT_TIMEOUT_S, _READ_TIMEOUT_S = 10, 600


class Client:
    """An HTTP session with one service, which sends the user's token."""

    def __init__(self, server: str, *, needs_token: bool = True) -> None:
        self.url = (server if "://" in server else f"http://{server}").strip().rstrip("/")
        self._session = requests.Session()
        if needs_token:
            self._session.auth = _Bearer(users_token())

    def json(self, method: str, path: str, **options: Any) -> Any:
        """Send a request as `ask` does, and return the answer's JSON."""
        try:
            return self.ask(method, path, **options).json()
        except requests.JSONDecodeError:
            raise self._not_dlasplit() from None

    def ask(self, method: str, path: str, **options: Any) -> requests.Response:
        """Send a request, with the `options` of `requests`, and return the answer.

        Raises `Outage` if the service does not answer, and for a refusal the matching error.
        """
        options |= {"timeout": (_CONNECT_TIMEOUT_S, _READ_TIMEOUT_S), "allow_redirects": False}
        try:
            answer = self._session.request(method, self.url + path, **options)
        except ValueError:
            raise InputError(f"{self.url!r} is no URL. Write it like http://head:8750.") from None
        except requests.RequestException as error:
            raise self._unreachable() from error
        if answer.status_code >= 300:
            raise self._refusal(answer)
        return answer

    def _unreachable(self) -> Outage:
        return Outage(
            f"The service at {self.url} does not answer. "
            "Check the address, and that `dlasplit serve` runs there."
        )

    def _refusal(self, answer: requests.Response) -> DlasplitError:
        try:
            body = answer.json()
            detail = str(body["detail"])
        except (ValueError, LookupError, TypeError):
            return self._unreachable() if answer.status_code >= 500 else self._not_dlasplit()
        return error_of_http_status(answer.status_code, detail, lambda: _summary_in(body))

    def _not_dlasplit(self) -> InputError:
        return InputError(f"{self.url} answers, but not as dlasplit does. Check the address.")


def _summary_in(refusal: Any) -> Summary:
    from dlasplit.study.serialization import load

    return load(Summary, refusal["summary"])


class _Bearer(requests.auth.AuthBase):
    """Adds the token to a request. A plain header would give way to an entry in ~/.netrc."""

    def __init__(self, token: str) -> None:
        self._token = token

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request
