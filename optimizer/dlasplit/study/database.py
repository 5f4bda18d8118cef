"""How to reach a study's SQLite file or PostgreSQL server, and how to explain their errors."""

import errno
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.exceptions import StorageInternalError
from sqlalchemy import create_engine
from sqlalchemy.exc import ArgumentError, DBAPIError

from dlasplit.study.serialization import damaged
from dlasplit.study.server import DatabaseServer
from dlasplit_spaces.errors import InputError, Outage

_STUDY_NAME_IN_FILE = "dlasplit"

_SERVER_OPTIONS = {
    "pool_pre_ping": True,
    "connect_args": {"connect_timeout": 10, "tcp_user_timeout": 60000},
}

# libpq gives no error code for a refused connection, and sqlite3 gives none before Python 3.11.
_REFUSALS = ("authentication failed", "does not exist", "permission denied", "no password")
_FILE_ERRORS = {
    "is full": errno.ENOSPC,
    "I/O error": errno.EIO,
    "readonly": errno.EACCES,
    "unable to open": errno.EACCES,
    "locked": errno.EBUSY,
}


@dataclass(frozen=True, kw_only=True)
class Database:
    """What SQLAlchemy needs to connect to a database, and the study's name within it."""

    url: str
    options: Mapping[str, Any]
    study_name: str

    label: str
    """The database's name in messages. It holds no password."""


@contextmanager
def sqlite_database(path: Path, *, create: bool) -> Iterator[Database]:
    """Describe an SQLite file, and turn its errors in the block into `OSError` or `InputError`."""
    if not create and not (path.is_file() and path.stat().st_size):
        raise damaged(path)
    # The connection is made here, since a folder's name may hold characters that a URL cannot.
    options = {"creator": lambda: sqlite3.connect(path, timeout=60, check_same_thread=False)}
    url = f"sqlite:///{path.name}"
    try:
        yield Database(url=url, options=options, study_name=_STUDY_NAME_IN_FILE, label=str(path))
    except (StorageInternalError, DBAPIError, sqlite3.Error) as error:
        raise _file_error(error, path) from error


@contextmanager
def postgres_database(server: DatabaseServer) -> Iterator[Database]:
    """Describe a server, and turn its errors in the block into `Outage` or `InputError`."""
    try:
        create_engine(server.url)  # this only parses the URL
    except (ArgumentError, ValueError):
        raise InputError(
            f"{server} is not a valid URL. Write postgresql://USER@HOST/DATABASE."
        ) from None
    try:
        yield Database(
            url=server.url, options=_SERVER_OPTIONS, study_name=server.study, label=str(server)
        )
    except (StorageInternalError, DBAPIError) as error:
        cause = error if isinstance(error, DBAPIError) else error.__cause__ or error
        said = " ".join(str(getattr(cause, "orig", cause)).split())[:300].rstrip(".")
        if any(words in said for words in _REFUSALS):
            raise InputError(f"{server} refuses: {said}. Check the URL and the role.") from None
        raise Outage(f"The database {server} failed: {said}. Try again once it is back.") from None


def _file_error(error: BaseException, path: Path) -> Exception:
    while not isinstance(error, sqlite3.Error) and (cause := error.__cause__ or error.__context__):
        error = cause
    for words, number in _FILE_ERRORS.items():
        if words in str(error):
            return OSError(number, str(error), str(path))
    return damaged(path)
