"""Converting a study's records to JSON and back, and the version of the study format."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from dlasplit.disk import write_whole
from dlasplit_spaces.errors import InputError

FORMAT = 1
"""The version of the study format: the folder, its JSON files and our attributes in the database.

A record may gain a field with a default, and a field may be renamed if it keeps its old name as the
`alias` in its metadata. Any other change needs a new number and a migration.
"""

_NOT_FINITE = ("Infinity", "-Infinity", "NaN")

_Record = TypeVar("_Record")
_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def dump(record: object) -> Any:
    """Convert a record to plain lists, dicts and scalars. An infinity or a NaN becomes a string."""
    plain = _adapter(type(record)).dump_python(record, by_alias=True, warnings=False)
    return json.loads(json.dumps(plain, default=lambda number: number.item()), parse_constant=str)


def load(kind: type[_Record], plain: Any) -> _Record:
    """Build a record of the class `kind` from what `dump` gave, and validate its fields."""
    record: _Record = _adapter(kind).validate_python(plain)
    return record


def check_format(found: int, what: object, newest: int = FORMAT) -> None:
    """Refuse data that a later release wrote in a format that this one does not know."""
    if found > newest:
        raise InputError(
            f"{what} has format {found}, and this dlasplit reads up to {newest}. Upgrade dlasplit."
        )


def damaged(what: object) -> InputError:
    """Return the error for a part of a study that cannot be read."""
    return InputError(
        f"{what} is missing or damaged. Restore it from a copy, or start a new study."
    )


def write_record_file(
    path: Path, record: object, indent: int | None = 2, version: int = FORMAT
) -> None:
    write_whole(path, json.dumps({"format": version, **dump(record)}, indent=indent) + "\n")


def read_record_file(path: Path, kind: type[_Record], newest: int = FORMAT) -> _Record:
    try:
        plain: Any = json.loads(path.read_bytes(), object_hook=_with_attributes_restored)
        check_format(plain.pop("format"), path, newest)
        return load(kind, plain)
    except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(path) from error


def _with_attributes_restored(plain: dict[str, Any]) -> dict[str, Any]:
    """Turn `"Infinity"` and its like back into numbers among the attributes of a node.

    Validation cannot do that, because an attribute may also be text.
    """

    def restored(value: object) -> object:
        if isinstance(value, list):
            return [restored(item) for item in value]
        return float(str(value)) if value in _NOT_FINITE else value

    if "op" in plain and isinstance(attributes := plain.get("attributes"), dict):
        plain["attributes"] = {name: restored(value) for name, value in attributes.items()}
    return plain
