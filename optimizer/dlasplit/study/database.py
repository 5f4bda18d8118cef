"""A study's Optuna database: the folder's SQLite file, or a PostgreSQL server."""

import errno
import sqlite3
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.exceptions import StorageInternalError
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import event
from sqlalchemy.exc import ArgumentError, DBAPIError

from dlasplit.study.folder import StudyFolder
from dlasplit.study.server import DatabaseServer
from dlasplit_spaces.errors import InputError, Outage

STUDY_NAME = "dlasplit"

_SERVER = {
    "pool_pre_ping": True,
    "connect_args": {"connect_timeout": 10, "tcp_user_timeout": 60000},
}
_USERS_FAULT = ("authentication failed", "does not exist", "permission denied", "no password")


class _SoleStudy(optuna.Study):
    """Reads its trials again only after it has written, since a study has one writer.

    Optuna would fetch every running trial each time, which is half of a cluster driver's work.
    """

    def __init__(self, name: str, storage: optuna.storages.RDBStorage) -> None:
        super().__init__(name, storage)
        self._known: list[FrozenTrial] | None = None
        event.listen(storage.engine, "before_cursor_execute", self._notice)

    def get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        if deepcopy or states is not None:
            return super().get_trials(deepcopy, states)
        if self._known is None:
            self._known = super().get_trials(deepcopy=False)
        return list(self._known)

    def _notice(self, _connection: object, _cursor: object, statement: str, *_: object) -> None:
        if not statement.startswith("SELECT"):
            self._known = None


@contextmanager
def open_study(folder: StudyFolder, *, create: bool = False) -> Iterator[optuna.Study]:
    """The study, for as long as the block runs. The database's errors leave it as ours."""
    server = folder.read_storage()
    name = server.study if server else STUDY_NAME
    with _on_server(server, create) if server else _in_file(folder.database, create) as storage:
        if create:
            optuna.create_study(storage=storage, study_name=name)
        try:
            study = _SoleStudy(name, storage)
        except KeyError:
            raise _damaged(f"The study {name} in {server or folder.database}") from None
        yield study


def check_server(server: DatabaseServer) -> None:
    """Reach it, and make Optuna's tables if they are not there."""
    with _on_server(server, create=True):
        pass


@contextmanager
def _in_file(database: Path, create: bool) -> Iterator[optuna.storages.RDBStorage]:
    if not create and not (database.is_file() and database.stat().st_size):
        raise _damaged(database)
    # A connection of our own, since a folder's name may hold characters that a URL cannot.
    engine = {"creator": lambda: sqlite3.connect(database, timeout=60, check_same_thread=False)}
    try:
        with _connected(f"sqlite:///{database.name}", engine, create) as storage:
            yield storage
    except (StorageInternalError, DBAPIError, sqlite3.Error) as error:
        raise _explained(error, database) from error


@contextmanager
def _on_server(server: DatabaseServer, create: bool) -> Iterator[optuna.storages.RDBStorage]:
    is_connected = False
    try:
        with _connected(server.url, _SERVER, create) as storage:
            is_connected = True
            yield storage
    except (StorageInternalError, DBAPIError) as error:
        cause = error if isinstance(error, DBAPIError) else error.__cause__ or error
        said = " ".join(str(getattr(cause, "orig", cause)).split())[:300].rstrip(".")
        if any(words in said for words in _USERS_FAULT):
            raise InputError(f"{server} refuses: {said}. Check the URL and the role.") from None
        raise Outage(f"The database {server} failed: {said}. Try again once it is back.") from None
    except (ArgumentError, ValueError):
        if is_connected:
            raise
        raise InputError(f"{server} is no URL. Write postgresql://USER@HOST/DATABASE.") from None


@contextmanager
def _connected(
    url: str, engine: dict[str, Any], create: bool
) -> Iterator[optuna.storages.RDBStorage]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        storage = optuna.storages.RDBStorage(url, dict(engine), skip_table_creation=not create)
        try:
            yield storage
        finally:
            storage.remove_session()
            storage.engine.dispose()
    finally:
        optuna.logging.set_verbosity(verbosity)


def _explained(error: BaseException, database: Path) -> Exception:
    while not isinstance(error, sqlite3.Error) and (cause := error.__cause__ or error.__context__):
        error = cause
    for words, number in (
        ("is full", errno.ENOSPC),
        ("I/O error", errno.EIO),
        ("readonly", errno.EACCES),
        ("unable to open", errno.EACCES),
        ("locked", errno.EBUSY),
    ):
        if words in str(error):
            return OSError(number, str(error), str(database))
    return _damaged(database)


def _damaged(what: object) -> InputError:
    return InputError(
        f"{what} is missing or damaged. Restore it from a copy, or start a new study."
    )
