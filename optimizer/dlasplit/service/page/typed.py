"""Reading what a person has typed into a form, with the readers of the command line's flags."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from dlasplit import quantities
from dlasplit.goal import Goal
from dlasplit.options import SEARCH_GOAL_OPTIONS, FileKind, Option, SearchOptions, is_scenario
from dlasplit.protocol import SERVICE_RESUME_OPTIONS
from dlasplit.service.page.form import FORM_OPTIONS
from dlasplit.service.page.wording import option_named_in
from dlasplit.service.schemas import ResumeRequest, SearchRequest
from dlasplit_spaces.errors import InputError

Typed = Mapping[str, str | bool | list[str]]
"""A form's values by option: text, a ticked box, or the paths of files within an upload."""

_NAME_RULE = (
    "A study's name has up to 64 letters, digits, dots, dashes and underscores, and starts with a "
    "letter or a digit."
)
_BETWEEN_SHAPES = r"\n|(?<=\d)[,;\s]+(?=[^\s,;=:]+[=:])"

_Request = TypeVar("_Request", bound=BaseModel)


class FieldError(InputError):
    """A refusal that the page shows at one field of a form."""

    def __init__(self, field: str | None, message: str) -> None:
        super().__init__(message)
        self.field = field


@contextmanager
def blaming(field: str | None = None) -> Iterator[None]:
    """Lay a block's `InputError` on the field whose flag it names, or else on `field`."""
    try:
        yield
    except FieldError:
        raise
    except InputError as error:
        named = option_named_in(str(error))
        raise FieldError(named.name if named else field, str(error)) from error


def search_request(name: str, upload: str, typed: Typed) -> SearchRequest:
    """Return the request that the form for a new search stands for, or raise `FieldError`."""
    values = _values(typed, FORM_OPTIONS)
    if "model" not in values:
        raise FieldError("model", "Choose an ONNX file.")
    goal = {key: values.pop(key) for key in SEARCH_GOAL_OPTIONS if key in values}
    request = _validated(SearchRequest, name=name.strip(), upload=upload, goal=goal, **values)
    with blaming():
        request.options(Path())  # raises for options that do not go together
    return request


def resume_request(typed: Typed) -> ResumeRequest:
    """Return the request that the form to resume a study stands for, or raise `FieldError`."""
    return _validated(ResumeRequest, **_values(typed, SERVICE_RESUME_OPTIONS))


def _values(typed: Typed, options: Mapping[str, Option]) -> dict[str, Any]:
    """Return the value of each field that is filled in, as a request has it."""
    values = {}
    for name, given in typed.items():
        if name not in options:
            raise InputError(f"The form has no field {name!r}. Load the page again.")
        if given := given.strip() if isinstance(given, str) else given:
            with blaming(name):
                values[name] = _value(options[name], given)
    return values


def _value(option: Option, given: str | bool | list[str]) -> Any:
    if isinstance(given, list):
        return _chosen_files(option, given)
    if isinstance(given, bool) or option.file:
        return given
    try:
        value = _read(option, given)
    except ArgumentTypeError as error:
        raise InputError(f"{error}.") from None
    _check_alone(option, value)
    return quantities.NO_LIMIT if value == math.inf else value


def _read(option: Option, text: str) -> Any:
    if option.read is quantities.shape:
        return _shapes(text)
    if option.value_type is int:
        if not re.fullmatch(r"[+-]?[0-9]{1,9}", text):
            raise InputError(f"{text!r} is no whole number of up to nine digits. Write it like 2.")
        return int(text)
    return option.read(text) if option.read else text


def _shapes(text: str) -> dict[str, list[int]]:
    """Read a shape from each line, or several from one line, as trtexec's `--shapes` has them."""
    shapes: dict[str, list[int]] = {}
    for part in filter(str.strip, re.split(_BETWEEN_SHAPES, text)):
        name, sizes = quantities.shape(part.strip())
        if shapes.setdefault(name, list(sizes)) != list(sizes):
            raise InputError("One input has two shapes here. Keep one.")
    return shapes


def _check_alone(option: Option, value: Any) -> None:
    """Raise `InputError` for a value that is wrong whatever the other options are."""
    if option.name in SEARCH_GOAL_OPTIONS:
        Goal(**{option.name: value})
    elif option.name != "arrangement":  # which is right or wrong by the model and the goal
        SearchOptions(model="", **{option.name: value})


def _chosen_files(option: Option, paths: list[str]) -> str | list[str]:
    """Return an option's value, given the files that were chosen for it."""
    if option.file is FileKind.SAMPLES:
        return paths
    if len(paths) == 1:
        return paths[0]
    if option.file is FileKind.LABELS:
        return str(PurePosixPath(paths[0]).parent)
    models = [path for path in paths if path.lower().endswith(".onnx")]
    if option.name == "model" and (scenarios := list(filter(is_scenario, paths))):
        if len(scenarios) > 1:
            raise InputError("Several of the files end in .yaml. Choose one scenario.")
        return scenarios[0]
    if len(models) != 1:
        raise InputError(
            f"{len(models)} of the {len(paths)} files end in .onnx. "
            "Choose one model, with any files that hold its weights."
        )
    return models[0]


def _validated(kind: type[_Request], /, **values: Any) -> _Request:
    try:
        return kind(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        field = next((str(part) for part in problem["loc"] if part != "goal"), None)
        is_name = problem["type"] == "string_pattern_mismatch"
        message = _NAME_RULE if is_name else f"{problem['msg'].replace('Input', 'This', 1)}."
        raise FieldError(field, message) from None
