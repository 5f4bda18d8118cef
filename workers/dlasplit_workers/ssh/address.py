"""Reading `ssh://[USER@]HOST[:PORT]`. The spec of several boards has commas between them."""

import re
from typing import NamedTuple

from dlasplit_spaces.errors import InputError

SCHEME = "ssh://"

# Neither name may start with a dash, which `ssh` would take for an option.
_ADDRESS = re.compile(
    rf"{SCHEME}(?:(?P<user>\w[\w.@-]*)@)?(?P<host>\w[\w.-]*|\[\w*:[\w:.%]+\])(?::(?P<port>\d+))?/?",
    re.ASCII | re.IGNORECASE,
)


class Address(NamedTuple):
    """Where a board is. What is left out comes from the user's own ssh config."""

    user: str | None
    host: str
    port: int | None

    def __str__(self) -> str:
        user, port = f"{self.user}@" if self.user else "", f":{self.port}" if self.port else ""
        return f"{SCHEME}{user}{self.host}{port}"

    def arguments(self) -> list[str]:
        """Return the arguments that name it to `ssh` and to `ssh-copy-id`."""
        port, host = ["-p", str(self.port)] if self.port else [], self.host.strip("[]")
        return [*port, f"{self.user}@{host}" if self.user else host]


def is_ssh(spec: str) -> bool:
    return spec.strip().lower().startswith(SCHEME)


def addresses_in(spec: str) -> list[Address]:
    """Return the distinct boards that a spec names."""
    return list(dict.fromkeys(_address(text.strip()) for text in spec.split(",")))


def _address(text: str) -> Address:
    if re.search(r"//[^/@]*:.*@", text):
        raise InputError("A board's address cannot hold a password. Use a key: see `ssh-copy-id`.")
    match = _ADDRESS.fullmatch(text)
    if not match or not 0 < int(match["port"] or 1) < 2**16:
        raise InputError(f"{text!r} is no board's address. Write {SCHEME}[USER@]HOST[:PORT].")
    return Address(match["user"], match["host"], int(match["port"]) if match["port"] else None)
