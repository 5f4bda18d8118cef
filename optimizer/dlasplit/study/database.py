"""The Optuna study in the folder's SQLite file."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from optuna.exceptions import StorageInternalError
from sqlalchemy.exc import DBAPIError

from dlasplit_spaces.errors import InputError

STUDY_NAME = "dlasplit"


@contextmanager
def open_study(database: Path, *, create: bool = False) -> Iterator[optuna.Study]:
    """The study, for as long as the block runs. The database's errors leave it as the disk's."""
    if not create and not (database.is_file() and database.stat().st_size):
        raise _damaged(database)
    # A connection of our own, since a folder's name may hold characters that a URL cannot.
    engine = {"creator": lambda: sqlite3.connect(database, timeout=60, check_same_thread=False)}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        storage = optuna.storages.RDBStorage(
            f"sqlite:///{database.name}", engine_kwargs=engine, skip_table_creation=not create
        )
        try:
            if create:
                yield optuna.create_study(storage=storage, study_name=STUDY_NAME)
            else:
                yield optuna.load_study(storage=storage, study_name=STUDY_NAME)
        finally:
            storage.remove_session()
            storage.engine.dispose()
    except (StorageInternalError, DBAPIError, sqlite3.Error) as error:
        raise _explained(error, database) from error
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


def _damaged(database: Path) -> InputError:
    return InputError(
        f"{database} is missing or damaged. Restore it from a copy, or start a new study."
    )
