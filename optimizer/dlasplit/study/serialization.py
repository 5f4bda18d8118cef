"""Records as JSON and back, and the version of the study format."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from dlasplit.disk import write_whole
from dlasplit_spaces.errors import InputError

FORMAT = 1
"""Covers the folder, its JSON files and our attributes in the database.

A record may gain a field with a default. Any other change needs a new number and a migration.
"""

_NOT_FINITE = ("Infinity", "-Infinity", "NaN")

_Record = TypeVar("_Record")
_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def dump(record: object) -> Any:
    """Plain lists, dicts and scalars. These hold an infinity or a NaN as its name, in a string."""
    plain = _adapter(type(record)).dump_python(record, warnings=False)
    return json.loads(json.dumps(plain, default=lambda number: number.item()), parse_constant=str)


def load(kind: type[_Record], plain: Any) -> _Record:
    record: _Record = _adapter(kind).validate_python(plain)
    return record


def check_format(found: int, what: object) -> None:
    if found > FORMAT:
        raise InputError(
            f"{what} has format {found}, and this dlasplit reads up to {FORMAT}. Upgrade dlasplit."
        )


def write_record_file(path: Path, record: object, indent: int | None = 2) -> None:
    write_whole(path, json.dumps({"format": FORMAT, **dump(record)}, indent=indent) + "\n")


def read_record_file(path: Path, kind: type[_Record]) -> _Record:
    try:
        plain: Any = json.loads(path.read_bytes(), object_hook=_with_attributes_restored)
        check_format(plain.pop("format"), path)
        return load(kind, plain)
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is missing or damaged. Restore it from a copy, or start a new study."
        ) from error


def _with_attributes_restored(plain: dict[str, Any]) -> dict[str, Any]:
    """A node's attribute may be text, so its type does not turn `"Infinity"` back into a number."""

    def restored(value: object) -> object:
        if isinstance(value, list):
            return [restored(item) for item in value]
        return float(str(value)) if value in _NOT_FINITE else value

    if "op" in plain and isinstance(attributes := plain.get("attributes"), dict):
        plain["attributes"] = {name: restored(value) for name, value in attributes.items()}
    return plain
