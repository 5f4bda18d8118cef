"""The fields of the web page's form for a new search, generated from `dlasplit.options`.

Each control has its option's name. `data-of` tells web/app.js whether the value belongs in the
request itself or in its goal, and `data-file` what kind of file a control uploads.
"""

from collections.abc import Iterable
from dataclasses import MISSING
from html import escape

from dlasplit.options import GOAL_OPTIONS, FileKind, HelpGroup, Option
from dlasplit.protocol import SERVICE_SEARCH_OPTIONS
from dlasplit_spaces.space.definition import PRESETS
from dlasplit_workers.simulator.modules import MODULES
from dlasplit_workers.specs import LOCAL


def form_fields() -> str:
    """Return the HTML of every option that has a label, in the order of `--help`."""
    options = (*SERVICE_SEARCH_OPTIONS.values(), *GOAL_OPTIONS.values())
    return "\n".join(
        _field(option, escape(option.label))
        for group in (None, *HelpGroup)
        for option in options
        if option.group is group and option.label
    )


def _field(option: Option, label: str) -> str:
    part = "goal" if option.group is HelpGroup.GOAL else "request"
    identity = f'name="{option.name}" data-of="{part}"'
    if option.value_type is bool:
        return f'<label><span><input {identity} type="checkbox"> {label}</span></label>'
    field = f"<label>{label} {_control(option, identity)}</label>"
    if option.file is FileKind.SPACE:
        # A file that is chosen replaces the preset, since its control comes later in the form.
        return f"<label>Preset <select {identity}>{_items(PRESETS)}</select></label>\n{field}"
    return field


def _control(option: Option, identity: str) -> str:
    """Return the control that suits an option's type. `identity` has its first attributes."""
    placeholder = escape(option.placeholder)
    if option.file:
        multiple = "multiple" if option.file in (FileKind.MODEL, FileKind.SAMPLES) else ""
        required = "required" if option.default is MISSING else ""
        kind = option.file.name.lower()
        return f'<input {identity} type="file" data-file="{kind}" {multiple} {required}>'
    if option.choices:
        unset = f'<option value="">{placeholder}' if option.default is None else ""
        default_first = sorted(option.choices, key=lambda choice: choice != option.default)
        return f"<select {identity}>{unset}{_items(default_first)}</select>"
    if option.value_type in (int, float):
        step = "1" if option.value_type is int else "any"
        return f'<input {identity} type="number" min="0" step="{step}" placeholder="{placeholder}">'
    if option.name == "board":
        specs = _items([LOCAL, *(f"sim:{module}" for module in MODULES)])
        return (
            f'<input {identity} value="{LOCAL}" list="specs" required>'
            f'<datalist id="specs">{specs}</datalist>'
        )
    return f'<input {identity} placeholder="{placeholder}">'


def _items(names: Iterable[str]) -> str:
    return "".join(f"<option>{escape(name)}" for name in names)
