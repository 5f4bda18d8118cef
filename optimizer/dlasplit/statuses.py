"""The one table between dlasplit's errors, the command's exit statuses and HTTP statuses."""

from collections.abc import Callable
from typing import NamedTuple

from dlasplit.results import NoPlanError, Summary
from dlasplit_spaces.errors import DlasplitError, InputError, RunError

EXIT_DONE = 0
EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_NO_PLAN = 3
EXIT_STOPPED = 130
"""The shell's status for a process that Ctrl-C has ended."""


class NoSuchStudy(InputError):
    """The service has no study of the name that a request gives."""


class UploadTooLarge(InputError):
    """A search's files exceed the service's `--max-upload`."""


class _ErrorStatuses(NamedTuple):
    error: type[DlasplitError]
    exit_status: int
    http_status: int


_RUN_ERROR = _ErrorStatuses(RunError, EXIT_FAILED, 503)
_INPUT_ERROR = _ErrorStatuses(InputError, EXIT_BAD_INPUT, 400)

# A status stands for the first row that has it. So the two subclasses of `InputError`, which only
# HTTP tells apart from it, come last.
_TABLE = (
    _RUN_ERROR,
    _INPUT_ERROR,
    _ErrorStatuses(NoPlanError, EXIT_NO_PLAN, 409),
    _ErrorStatuses(NoSuchStudy, EXIT_BAD_INPUT, 404),
    _ErrorStatuses(UploadTooLarge, EXIT_BAD_INPUT, 413),
)


def exit_status_of(error: Exception) -> int:
    return _row_of(error).exit_status


def http_status_of(error: Exception) -> int:
    return _row_of(error).http_status


def error_of_exit_status(
    status: int | None, message: str, summary: Callable[[], Summary]
) -> DlasplitError | None:
    """Return the error that ends a command with this status, or `None` if no error does.

    `summary` is called only for a `NoPlanError`, which carries one.
    """
    row = next((row for row in _TABLE if row.exit_status == status), None)
    return _error_of(row, message, summary) if row else None


def error_of_http_status(
    status: int, message: str, summary: Callable[[], Summary]
) -> DlasplitError:
    """Return the error that the service's refusal stands for.

    `summary` is called only for a `NoPlanError`, which carries one.
    """
    otherwise = _RUN_ERROR if status >= 500 else _INPUT_ERROR
    row = next((row for row in _TABLE if row.http_status == status), otherwise)
    return _error_of(row, message, summary)


def _row_of(error: Exception) -> _ErrorStatuses:
    """Return the row of the error's nearest class. An error with no row is a failed run."""
    rows = (row for kind in type(error).__mro__ for row in _TABLE if row.error is kind)
    return next(rows, _RUN_ERROR)


def _error_of(row: _ErrorStatuses, message: str, summary: Callable[[], Summary]) -> DlasplitError:
    if row.error is NoPlanError:
        return NoPlanError(message, summary())
    return row.error(message)
