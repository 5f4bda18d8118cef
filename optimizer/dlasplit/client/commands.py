"""The commands on a study, as requests to the service. They take the flags of the local ones."""

import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dlasplit.client.http import Client
from dlasplit.disk import disk_errors, write_whole
from dlasplit.goal import Goal
from dlasplit.long_steps import long_steps_reported
from dlasplit.pages.destination import page_path
from dlasplit.results import NoPlanError, Result, Summary
from dlasplit.study.serialization import load
from dlasplit_spaces.errors import InputError, Outage, RunError

_log = logging.getLogger(__name__)

_EVERY_S = 0.5
_STAMP = re.compile(r"^\d{4}-\d\d-\d\d [\d:]{8} ")
_OPERATORS = {"cluster": "--cluster", "storage": "--storage"}


@dataclass
class RemoteStudy:
    client: Client
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", self.name):
            raise InputError(
                f"With --server, a study is a name and not a folder, so not {self.name!r}. "
                "Use up to 64 letters, digits, dots, dashes and underscores."
            )
        self._path = f"/api/studies/{self.name}"

    def search(
        self,
        model: str,
        goal: Goal,
        space: str = "default",
        calib: Sequence[str] = (),
        beside: str | None = None,
        detach: bool = False,
        **flags: Any,
    ) -> Summary:
        from dlasplit.client.upload import send_files

        _refuse(flags, _OPERATORS)
        source, samples = Path(model).expanduser(), [Path(path).expanduser() for path in calib]
        with (
            disk_errors(source, then=lambda: "search again"),
            long_steps_reported("Checking the files"),
        ):
            other = Path(beside).expanduser() if beside else None
            files = send_files(self.client, source, other, space, samples)
        asked = {"name": self.name, "goal": asdict(goal), **files, **flags}
        self.client.ask("POST", "/api/studies", json=asked)
        return self._started(detach, 0)

    def resume(self, detach: bool = False, **flags: Any) -> Summary:
        _refuse(flags, _OPERATORS | {"board": "--board"})
        start = 0
        while (piece := self._piece(start))["text"]:
            start = piece["end"]
        self.client.ask("POST", f"{self._path}/resume", json=flags)
        return self._started(detach, start)

    def status(self) -> Summary:
        return load(Summary, self.client.json("GET", f"{self._path}/summary"))

    def stop(self) -> Summary:
        self.client.ask("POST", f"{self._path}/stop")
        return self.status()

    def logs(self, trial: int | None = None, follow: bool = False) -> Iterator[str]:
        return self._texts(0, trial, follow)

    def report(self, out: str) -> Summary:
        with disk_errors(Path(out), then=lambda: "try again"):
            page = page_path(out)
            text = self.client.ask("GET", f"{self._path}/report").text
            page.parent.mkdir(parents=True, exist_ok=True)
            write_whole(page, text)
        return self.status()

    def export(self, out: str, **flags: Any) -> Result:
        from dlasplit.client.download import fetch_bundle

        target = Path(out).expanduser()
        with disk_errors(target, then=lambda: "export again"):
            return fetch_bundle(self.client, f"{self._path}/bundle", flags, target)

    def _started(self, detach: bool, start: int) -> Summary:
        _log.info("The service has %s, and goes on with it if you leave.", self.name)
        if detach:
            return self.status()
        with long_steps_reported("Waiting for its turn"), suppress(Outage):
            while self.client.json("GET", self._path)["state"] == "queued":
                time.sleep(_EVERY_S)
        for text in self._texts(start, None, follow=True):
            for line in text.splitlines():
                _log.info("%s", _STAMP.sub("", line))
        ended = self.client.json("GET", self._path)
        if ended["exit_status"] in (1, 2):
            raise (RunError if ended["exit_status"] == 1 else InputError)(ended["message"])
        if ended["state"] == "stopped":
            raise RunError("Someone has stopped the search. `dlasplit resume` goes on.")
        if ended["exit_status"] == 3:
            raise NoPlanError(ended["message"], self.status())
        return self.status()

    def _texts(self, start: int, trial: int | None, follow: bool) -> Iterator[str]:
        """Following outlasts a restart of the service, or a laptop's sleep."""
        is_silent = False
        while True:
            try:
                is_over = (
                    not follow or self.client.json("GET", self._path)["exit_status"] is not None
                )
                piece, is_silent = self._piece(start, trial), False
            except Outage as error:
                if not follow:
                    raise
                if not is_silent:
                    _log.warning("%s Still trying.", error)
                is_over, is_silent, piece = False, True, {"text": ""}
            if piece["text"]:
                start = piece["end"]
                yield piece["text"]
            elif is_over:
                return
            else:
                time.sleep(_EVERY_S)

    def _piece(self, start: int, trial: int | None = None) -> Any:
        return self.client.json("GET", f"{self._path}/log", params={"start": start, "trial": trial})


def _refuse(flags: dict[str, Any], named: dict[str, str]) -> None:
    for key, flag in named.items():
        if key in flags:
            raise InputError(f"With --server, {flag} is not yours to choose here. Leave it out.")
