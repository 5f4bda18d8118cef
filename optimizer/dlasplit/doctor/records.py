"""The records that `doctor` returns. `--json` prints them with their field names as keys."""

from dataclasses import dataclass
from typing import Literal

PLEASE_REPORT = "Run `dlasplit doctor --deep --out doctor.json`, and send that file to the project."


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    topic: str
    state: Literal["ok", "warning", "fault", "unknown"]
    found: str
    fix: str | None = None
    meaning: str | None = None
    """What this means for a search."""


@dataclass(frozen=True)
class Diagnosis:
    """All findings on a machine, which is healthy if none of them is a fault."""

    healthy: bool
    findings: tuple[Finding, ...]
