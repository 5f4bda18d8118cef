"""The commands on a study, as requests to the service."""

import logging
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dlasplit.client.http import Client
from dlasplit.disk import disk_errors, write_whole
from dlasplit.explain.records import BestEngine
from dlasplit.long_steps import long_steps_reported
from dlasplit.options import OPTIONS, SearchOptions
from dlasplit.pages.destination import page_path
from dlasplit.protocol import (
    LOG_ENDING,
    NAME_PATTERN,
    SERVICE_RESUME_OPTIONS,
    SERVICE_SEARCH_OPTIONS,
)
from dlasplit.quantities import NO_LIMIT
from dlasplit.results import Deployment, Result, Summary
from dlasplit.statuses import error_of_exit_status
from dlasplit.study.serialization import load
from dlasplit_spaces.errors import InputError, Outage, RunError

_log = logging.getLogger(__name__)

_POLL_INTERVAL_S = 0.5
_TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\d [\d:]{8} ")


@dataclass
class RemoteStudy:
    """A study in a service, with a method for each command that takes `--server`."""

    client: Client
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME_PATTERN, self.name):
            raise InputError(
                f"With --server, a study is a name and not a folder, so not {self.name!r}. "
                "Use up to 64 letters, digits, dots, dashes and underscores."
            )
        self._path = f"/api/studies/{self.name}"

    def search(self, options: SearchOptions, detach: bool = False) -> Summary:
        """Upload a search's files and queue it. Unless `detach` is set, wait for its end."""
        from dlasplit.client.upload import send_files

        given = {
            name: getattr(options, name)
            for name, option in OPTIONS.items()
            if getattr(options, name) != option.default
        }
        _check_taken(given, SERVICE_SEARCH_OPTIONS)
        if (start := options.start_from) and ("/" in str(start) or Path(start).is_file()):
            raise InputError("With --server, --start-from takes no path. Name a study there.")
        with (
            disk_errors(Path(options.model).expanduser(), then=lambda: "search again"),
            long_steps_reported("Checking the files"),
        ):
            files = send_files(self.client, options)
        # A service of an earlier release refuses a field that it does not know, even if empty.
        goal = {name: value for name, value in asdict(options.goal).items() if value is not None}
        request = {"name": self.name, "goal": _as_json(goal), **given, **files}
        self.client.ask("POST", "/api/studies", json=request)
        return self._watch(detach, 0)

    def resume(self, changes: Mapping[str, Any], detach: bool = False) -> Summary:
        """Queue the study again with some options changed. Unless `detach` is set, wait."""
        _check_taken(changes, SERVICE_RESUME_OPTIONS)
        start = 0
        while (piece := self._log_piece(start))["text"]:
            start = piece["end"]
        self.client.ask("POST", f"{self._path}/resume", json=changes)
        return self._watch(detach, start)

    def status(self) -> Summary:
        return load(Summary, self.client.json("GET", f"{self._path}/summary"))

    def best_engine(self) -> BestEngine:
        return load(BestEngine, self.client.json("GET", f"{self._path}/best-engine"))

    def stop(self) -> Summary:
        self.client.ask("POST", f"{self._path}/stop")
        return self.status()

    def logs(self, trial: int | None = None, follow: bool = False) -> Iterator[str]:
        return self._log_texts(0, trial, follow)

    def report(self, out: str) -> Summary:
        with disk_errors(Path(out), then=lambda: "try again"):
            page = page_path(out)
            text = self.client.ask("GET", f"{self._path}/report").text
            page.parent.mkdir(parents=True, exist_ok=True)
            write_whole(page, text)
        return self.status()

    def export(self, out: str, **flags: Any) -> Result | Deployment:
        from dlasplit.client.download import fetch_bundle

        target = Path(out).expanduser()
        with disk_errors(target, then=lambda: "export again"):
            return fetch_bundle(self.client, f"{self._path}/bundle", _as_json(flags), target)

    def _watch(self, detach: bool, start: int) -> Summary:
        """Relay a queued search's log from byte `start`, then end as a local search would.

        With `detach`, return the study's status at once.
        """
        _log.info("The service has %s, and goes on with it if you leave.", self.name)
        if detach:
            return self.status()
        with long_steps_reported("Waiting for its turn"), suppress(Outage):
            while self.client.json("GET", self._path)["state"] == "queued":
                time.sleep(_POLL_INTERVAL_S)
        for text in self._log_texts(start, None, follow=True):
            for line in text.splitlines():
                # The summary or the error that follows says how the search ended.
                if not (message := _TIMESTAMP.sub("", line)).startswith(LOG_ENDING):
                    _log.info("%s", message)
        ended = self.client.json("GET", self._path)
        if error := error_of_exit_status(ended["exit_status"], ended["message"], self.status):
            raise error
        if ended["state"] == "stopped":
            raise RunError("Someone has stopped the search. `dlasplit resume` goes on.")
        return self.status()

    def _log_texts(self, start: int, trial: int | None, follow: bool) -> Iterator[str]:
        """Yield a log from byte `start`, in pieces.

        Following outlasts a restart of the service, or a laptop's sleep.
        """
        is_unreachable = False
        while True:
            try:
                is_over = (
                    not follow or self.client.json("GET", self._path)["exit_status"] is not None
                )
                piece, is_unreachable = self._log_piece(start, trial), False
            except Outage as error:
                if not follow:
                    raise
                if not is_unreachable:
                    _log.warning("%s Still trying.", error)
                is_over, is_unreachable, piece = False, True, {"text": ""}
            if piece["text"]:
                start = piece["end"]
                yield piece["text"]
            elif is_over:
                return
            else:
                time.sleep(_POLL_INTERVAL_S)

    def _log_piece(self, start: int, trial: int | None = None) -> Any:
        return self.client.json("GET", f"{self._path}/log", params={"start": start, "trial": trial})


def _as_json(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return a request's fields with the word for no limit in place of infinity."""
    return {name: NO_LIMIT if value == math.inf else value for name, value in fields.items()}


def _check_taken(given: Iterable[str], taken: Mapping[str, object]) -> None:
    """Raise `InputError` for an option that is given and that the service does not take."""
    for name in given:
        if name not in taken:
            raise InputError(
                f"With --server, the service chooses {OPTIONS[name].flag}. Leave that flag out."
            )
