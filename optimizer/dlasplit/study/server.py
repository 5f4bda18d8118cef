"""Where a study's trials are kept, if not in its own folder."""

import re
import secrets
from dataclasses import dataclass

from dlasplit_spaces.errors import InputError


@dataclass(frozen=True, kw_only=True)
class DatabaseServer:
    url: str
    study: str
    """Its name among the database's studies."""

    def __str__(self) -> str:
        return without_password(self.url)


def new_server(url: str, folder_name: str) -> DatabaseServer:
    return DatabaseServer(
        url=postgresql_url(url), study=f"{folder_name[:200]}-{secrets.token_hex(4)}"
    )


def postgresql_url(url: str) -> str:
    """For the driver that dlasplit installs, whichever one was named."""
    scheme = re.match(r"postgres(ql)?(\+\w+)?://", url.strip())
    if not scheme:
        raise InputError(
            f"--storage takes postgresql://USER@HOST/DATABASE, not {without_password(url)!r}. "
            "Leave it out for SQLite in the study's folder."
        )
    return f"postgresql+psycopg://{url.strip()[scheme.end() :]}"


def without_password(url: str) -> str:
    return re.sub(r"password=[^&]*", "password=***", re.sub(r"(//[^:/@]*):.*@", r"\1:***@", url))
