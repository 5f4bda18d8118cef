"""The address of a PostgreSQL server that keeps a study's trials in place of an SQLite file."""

import re
import secrets
from dataclasses import dataclass

from dlasplit_spaces.errors import InputError


@dataclass(frozen=True, kw_only=True)
class DatabaseServer:
    """The contents of `storage.json`. As a string, it is the URL without its password."""

    url: str
    study: str
    """The study's name in that database."""

    def __str__(self) -> str:
        return without_password(self.url)


def new_server(url: str, folder_name: str) -> DatabaseServer:
    """Return the address for a new study, under a name that no other study there has."""
    return DatabaseServer(
        url=postgresql_url(url), study=f"{folder_name[:200]}-{secrets.token_hex(4)}"
    )


def postgresql_url(url: str) -> str:
    """Check a `--storage` URL, and make it name the driver that dlasplit installs."""
    scheme = re.match(r"postgres(ql)?(\+\w+)?://", url.strip())
    if not scheme:
        raise InputError(
            f"--storage takes postgresql://USER@HOST/DATABASE, not {without_password(url)!r}. "
            "Leave it out for SQLite in the study's folder."
        )
    return f"postgresql+psycopg://{url.strip()[scheme.end() :]}"


def without_password(url: str) -> str:
    return re.sub(r"password=[^&]*", "password=***", re.sub(r"(//[^:/@]*):.*@", r"\1:***@", url))
