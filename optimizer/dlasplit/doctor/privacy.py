"""Taking what belongs to the user out of TensorRT's logs and errors before they are recorded."""

import contextlib
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from dlasplit.doctor.models import SCOPE
from dlasplit_workers.machine.subprocesses import RUNNER

# An absolute path. The names of our own nodes look like one, and have to stay.
_PATH = re.compile(rf"(?<!\w)(?!{SCOPE}[._]\d+/)/[\w.~+@-][^\s\"',;:()\[\]]*")
_UUID = re.compile(r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", re.IGNORECASE)


class Redactor:
    """A filter that masks absolute paths, the user's and host's names, and device identifiers."""

    def __init__(self, names: Iterable[str], *folders: Path) -> None:
        # These are named outright because a space in one would end the general pattern's match.
        known = {*folders, RUNNER, Path(sys.prefix), Path(sys.base_prefix)}
        with contextlib.suppress(RuntimeError):  # a container's user may have no home
            known.add(Path.home())
        self._folders = _any_of({str(folder) for folder in known if " " in str(folder)}, "{}")
        self._names = _any_of(set(names) - {""}, r"(?<!\w)(?:{})(?!\w)")

    def __call__(self, text: str) -> str:
        text = _PATH.sub("<path>", self._folders.sub("/folder", text))
        return self._names.sub("<name>", _UUID.sub("<id>", text))


def _any_of(words: set[str], pattern: str) -> re.Pattern[str]:
    """Compile `pattern` around a choice of the words, longest first. No words match nothing."""
    choices = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    return re.compile(pattern.format(choices or "(?!)"))
