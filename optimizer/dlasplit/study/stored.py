"""Records as JSON and back, and the version of the study format."""

import functools
import json
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import TypeAdapter

from dlasplit_spaces.errors import InputError

FORMAT = 1
"""Covers the folder, its JSON files and our attributes in the database.

A record may gain a field with a default. Any other change needs a new number and a migration.
"""

_Record = TypeVar("_Record")
_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def dump(record: object) -> Any:
    """Plain lists, dicts and scalars. Unlike pydantic's own JSON, these keep an infinity."""
    plain = _adapter(type(record)).dump_python(record, warnings=False)
    return json.loads(json.dumps(plain, default=lambda number: number.item()))


def load(kind: type[_Record], plain: Any) -> _Record:
    record: _Record = _adapter(kind).validate_python(plain)
    return record


def check_format(found: int, what: object) -> None:
    if found > FORMAT:
        raise InputError(
            f"{what} has format {found}, and this dlasplit reads up to {FORMAT}. Upgrade dlasplit."
        )
