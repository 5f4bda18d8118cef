"""What the service and its clients share apart from the routes: token, names and options."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from dlasplit.options import OPTIONS, RESUME_OPTIONS, Option
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import read_text

TOKEN_VARIABLE = "DLASPLIT_TOKEN"

WARNINGS_HEADER = "Dlasplit-Warnings"
"""The header in which a bundle's download carries the export's warnings, as a JSON list."""

LOG_ENDING = "End of the search."
"""The first words of the line in which a search's log says how it ended."""

NO_BUNDLES = (
    "The service takes no bundle, since an engine can run any code on a board. Give that model as "
    "a `model`, or leave --server out and reach the boards with --cluster."
)

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"
"""The names that a study may have in the service."""

SERVICE_SEARCH_OPTIONS: Mapping[str, Option] = {
    name: option for name, option in OPTIONS.items() if option.in_service
}
"""The options that a request for a new search may set, beside the goal."""

SERVICE_RESUME_OPTIONS: Mapping[str, Option] = {
    name: option for name, option in RESUME_OPTIONS.items() if option.in_service and name != "board"
}
"""The options that a request to resume may change. A study in the service keeps its board."""


def checked_token(text: str, source: str) -> str:
    """Return the token in `text`. An error names `source` as the place that it came from."""
    if not re.fullmatch(r"[!-~]+", token := text.strip()):
        raise InputError(f"{source} holds no token. Give one word of ASCII letters and signs.")
    return token


def users_token() -> str:
    """Return the client's token, from the environment or else the user's configuration folder."""
    if given := os.environ.get(TOKEN_VARIABLE):
        return checked_token(given, TOKEN_VARIABLE)
    path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "dlasplit" / "token"
    if not path.exists():
        raise InputError(
            f"The service needs its token, which is in the file `token` of its --root. "
            f"Put it in {TOKEN_VARIABLE}, or in {path}."
        )
    return checked_token(read_text(path), str(path))
