"""The service's configuration and its token."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from dlasplit.figures import BUILT_IN_METRICS
from dlasplit.protocol import TOKEN_VARIABLE, checked_token
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import read_text
from dlasplit_workers.specs import LOCAL, is_simulated
from dlasplit_workers.ssh.address import addresses_in, is_ssh

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8750
DEFAULT_MAX_UPLOAD_MB = 4000

_SHORTEST_TOKEN = 16


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings that the operator chooses, and that no request can change."""

    root: Path
    token: str
    cluster: str | None = None
    storage: str | None = None
    allowed: tuple[str, ...] = ()
    """The boards and metrics that a request may name: each `module:name`, or `ssh://` address."""

    plugins: tuple[str, ...] = ()
    """The TensorRT plugin libraries that every search loads on its boards."""

    max_upload_bytes: int = DEFAULT_MAX_UPLOAD_MB * 10**6

    def check_allowed(self, board: str, metric: str | None) -> None:
        """Raise `InputError` for any code or host that the operator has not allowed."""
        code: list[str] = []
        if is_ssh(board):
            code += map(str, addresses_in(board))
        elif board != LOCAL and not is_simulated(board):
            code.append(board)
        if metric is not None and metric not in BUILT_IN_METRICS:
            code.append(metric)
        for name in code:
            if name not in self.allowed:
                raise InputError(
                    f"This service does not run {name!r}. Its operator can add that with --allow."
                )


def token_for(root: Path) -> tuple[str, str]:
    """Return the service's token, and where it is kept.

    Unless the environment gives one, a token is generated at the first start.
    """
    if given := os.environ.get(TOKEN_VARIABLE):
        token, source = given, TOKEN_VARIABLE
    else:
        path = root / "token"
        if not path.exists() or not path.stat().st_size:
            path.touch(0o600)
            path.write_text(f"{secrets.token_urlsafe(32)}\n")
        token, source = read_text(path), str(path)
    if len(token := checked_token(token, source)) < _SHORTEST_TOKEN:
        raise InputError(f"The token in {source} is too short. Give {_SHORTEST_TOKEN} characters.")
    return token, source
