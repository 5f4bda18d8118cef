"""The fields of the page's forms, which follow from the table in `dlasplit.options`."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass
from typing import Literal

from dlasplit import quantities
from dlasplit.figures import BUILT_IN_METRICS
from dlasplit.options import SEARCH_GOAL_OPTIONS, FileKind, HelpGroup, Option
from dlasplit.protocol import SERVICE_RESUME_OPTIONS, SERVICE_SEARCH_OPTIONS
from dlasplit_spaces.space.definition import PRESETS
from dlasplit_workers.simulator.modules import MODULES
from dlasplit_workers.specs import LOCAL

FORM_OPTIONS: Mapping[str, Option] = {**SERVICE_SEARCH_OPTIONS, **SEARCH_GOAL_OPTIONS}
"""Every option of a search that is not the operator's, by name."""

_TITLES: Mapping[HelpGroup | None, str | None] = {
    None: None,
    HelpGroup.WHAT: "What to search",
    HelpGroup.GOAL: "Goal",
    HelpGroup.WHERE: "Where to build",
    HelpGroup.HOW: "How to search",
    HelpGroup.LOAD: "The real load",
}

_SUGGESTIONS = {
    "board": (LOCAL, *(f"sim:{module}" for module in MODULES)),
    "metric": BUILT_IN_METRICS,
    "max_drift": (quantities.NO_LIMIT,),
}


@dataclass(frozen=True)
class Field:
    """One option on a form."""

    option: Option
    help: str

    @property
    def control(self) -> Literal["checkbox", "select", "files", "lines", "text"]:
        """The kind of control. Numbers are text, since they may have units, as on a flag."""
        if self.option.value_type is bool:
            return "checkbox"
        if self.choices:
            return "select"
        if self.option.file:
            return "files"
        return "lines" if self.option.read is quantities.shape else "text"

    @property
    def choices(self) -> tuple[str, ...]:
        return tuple(PRESETS) if self.option.file is FileKind.SPACE else self.option.choices

    @property
    def suggestions(self) -> tuple[str, ...]:
        return _SUGGESTIONS.get(self.option.name, ())

    @property
    def is_required(self) -> bool:
        return self.option.default is MISSING

    @property
    def placeholder(self) -> str:
        default = self.option.default
        return self.option.placeholder or ("" if default is None else str(default))

    @property
    def takes_several_files(self) -> bool:
        return self.option.file not in (FileKind.PLAIN, FileKind.SPACE)

    @property
    def takes_folder(self) -> bool:
        return self.option.file in (FileKind.SAMPLES, FileKind.LABELS)


def search_sections() -> dict[str | None, list[Field]]:
    """Return the fields of a new search, by the title of their section. The model has none."""
    return {
        title: [Field(option, option.hint or option.help) for option in _in_group(group)]
        for group, title in _TITLES.items()
    }


def resume_fields() -> list[Field]:
    """Return the fields that can change when a study is resumed, with its budget first."""
    options = SERVICE_RESUME_OPTIONS.values()
    return [
        Field(option, option.hint or option.resume_help or "")
        for option in sorted(options, key=lambda option: option.group is HelpGroup.WHERE)
    ]


def _in_group(group: HelpGroup | None) -> Iterable[Option]:
    return (option for option in FORM_OPTIONS.values() if option.group is group)
