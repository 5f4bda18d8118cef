"""What all pages share: drawings, timelines, and filling a template with escaped values."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from dlasplit.disk import write_whole
from dlasplit.explain import wording
from dlasplit.pages.layout import Drawing, lay_out
from dlasplit.pages.picture import PlacedGraph, detail, overview
from dlasplit_spaces import text
from dlasplit_workers.board import Row


@dataclass(frozen=True)
class Drawings:
    """A graph drawn at both levels of detail. A drawing that would be too large is `None`."""

    overview: Drawing | None
    detail: Drawing | None


@dataclass(frozen=True)
class Timeline:
    """The profile of one inference, with its rows laid end to end."""

    title: str
    total_ms: float
    steps: list[tuple[float, Row]]
    """Each row's start in milliseconds, and the row."""


def drawings(placed: PlacedGraph) -> Drawings:
    return Drawings(lay_out(overview(placed), 330), lay_out(detail(placed), 250))


def timelines(profiles: Mapping[str, Sequence[Row]]) -> list[Timeline]:
    """Return a timeline for each titled profile that has any time to show."""
    found = []
    for title, rows in profiles.items():
        *starts, total_ms = itertools.accumulate((row.ms for row in rows), initial=0.0)
        if total_ms:
            found.append(Timeline(title, total_ms, list(zip(starts, rows, strict=True))))
    return found


def write_page(path: Path, template: str, **values: object) -> None:
    """Render a template to `path`, with `?` for control characters and lone surrogates."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dlasplit.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(wording=wording, count=text.count, first_few=text.first_few)
    environment.filters.update(ms=wording.ms, size=wording.size, known=wording.known)
    environment.filters.update(fitted=wording.fitted)
    page = environment.get_template(template).render(values)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", page))
