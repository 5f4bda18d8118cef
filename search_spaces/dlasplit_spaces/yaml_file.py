"""Reading the YAML files that people write, with errors that point to the line."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import plain_punctuation, read_text, suggestion

_File = TypeVar("_File", bound=BaseModel)
_Location = tuple[str | int, ...]
_Sections = Mapping[str, type[BaseModel]]
_EXPECTED = {
    "model_type": "expected `key: value` lines",
    "tuple_type": "expected a list, each item starting with `- `",
    "too_short": "the list is empty",
    "float_parsing": "expected a number",
    "int_parsing": "expected a whole number",
    "bool_parsing": "expected true or false",
    "string_type": "expected a name",
}


def read_yaml(path: Path, kind: type[_File], sections: _Sections) -> _File | None:
    """Return a file's checked contents, or `None` if it is empty.

    `sections` has the class of each nested part by its key, for the hints in error messages.
    """
    lines: dict[_Location, int] = {}
    if (root := _parse(path)) is None:
        return None
    try:
        return kind.model_validate(_plain(path, root, (), lines))
    except ValidationError as error:
        # A misspelt key also makes its section incomplete. The spelling is the cause.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        where = problem["loc"]
        line = next(lines[where[:n]] for n in range(len(where), -1, -1) if where[:n] in lines)
        raise InputError(f"{path}, line {line}: {_explain(problem, kind, sections)}") from None


def _parse(path: Path) -> yaml.Node | None:
    text = plain_punctuation(read_text(path))
    try:
        root: yaml.Node | None = yaml.compose(text.expandtabs(2), yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        is_star = "alias" in f"{error.context} {error.problem}"
        advice = "Put quotes around a pattern that starts with *" if is_star else "Check its YAML"
        raise InputError(f"{path}, line {line}: {error.problem}. {advice}.") from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not a YAML text file. Check the path.") from None
    return root


def _plain(path: Path, node: yaml.Node, where: _Location, lines: dict[_Location, int]) -> Any:
    """Convert a YAML tree to lists, dicts and strings, and note each part's line in `lines`.

    Scalars stay text, so that a layer may be called `010` or `no`.
    """
    lines.setdefault(where, node.start_mark.line + 1)
    if len(where) > 6:
        raise InputError(f"{path}, line {lines[where]}: nested too deeply. Check the indentation.")
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(path, item, (*where, i), lines) for i, item in enumerate(node.value)]
    section: dict[str, Any] = {}
    for key, value in node.value:
        name, line = str(key.value), key.start_mark.line + 1
        name = name if where[-1:] == ("shape",) else name.lower()  # those are the inputs' names
        if (*where, name) in lines:
            raise InputError(f"{path}, line {line}: {name!r} is given twice. Keep one.")
        lines[(*where, name)] = line
        if key.tag.endswith(":merge") and isinstance(value, yaml.MappingNode):
            section = _plain(path, value, (*where, name), lines) | section
        elif not value.tag.endswith(":null"):
            section[name] = _plain(path, value, (*where, name), lines)
        elif not _has_colon(key):
            raise InputError(
                f"{path}, line {line}: {key.value!r} has no value. Write `key: value`, with a "
                "space after the colon. Within braces, a list needs [ ], and a number has no comma."
            )
    return section


def _has_colon(key: yaml.Node) -> bool:
    """Tell whether a colon follows a key. Within braces, YAML takes any stray word for a key."""
    end = key.end_mark
    return (end.buffer or "")[end.pointer :].lstrip().startswith(":")


def _explain(problem: Any, kind_of_file: type[BaseModel], sections: _Sections) -> str:
    """Word one of pydantic's validation errors for the author of the file."""
    where, kind = problem["loc"], problem["type"]
    if kind == "extra_forbidden":
        declared = (sections[where[0]] if where[1:] else kind_of_file).model_fields
        keys = [field.alias or name for name, field in declared.items()]
        hint = suggestion(where[-1], keys) or f" The keys here are {', '.join(keys)}."
        return f"unknown key {where[-1]!r}.{hint}"
    key = next((part for part in reversed(where) if isinstance(part, str)), "the file")
    if kind == "literal_error":
        expected = problem["ctx"]["expected"]
        hint = suggestion(str(problem["input"]), re.findall(r"'([\w-]+)'", expected))
        return f"{key} cannot be {problem['input']!r}, only {expected}.{hint}"
    if kind == "missing":
        return f"{key} is missing. Add it."
    if kind == "value_error":
        return f"{problem['ctx']['error']}."
    return f"in {key}, {_EXPECTED.get(kind, problem['msg'].lower())}."
