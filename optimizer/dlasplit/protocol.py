"""What the service and its clients agree on beside the routes."""

import os
import re
from pathlib import Path

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import read_text

TOKEN_VARIABLE = "DLASPLIT_TOKEN"
WARNINGS_HEADER = "Dlasplit-Warnings"


def checked_token(text: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", token := text.strip()):
        raise InputError(f"{source} holds no token. Give one word of ASCII letters and signs.")
    return token


def users_token() -> str:
    if given := os.environ.get(TOKEN_VARIABLE):
        return checked_token(given, TOKEN_VARIABLE)
    path = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "dlasplit" / "token"
    if not path.exists():
        raise InputError(
            f"The service needs its token, which is in the file `token` of its --root. "
            f"Put it in {TOKEN_VARIABLE}, or in {path}."
        )
    return checked_token(read_text(path), str(path))
