"""The release of dlasplit that is installed, exact enough to tell two commits apart."""

import functools
import hashlib
from importlib.metadata import version
from pathlib import Path

import dlasplit_spaces


@functools.cache
def release() -> str:
    """Return the version, followed by a hash of the code that boards run."""
    digest = hashlib.sha256()
    for package in (Path(__file__).parent, Path(dlasplit_spaces.__file__).parent):
        for path in sorted(package.rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{version('dlasplit')}+{digest.hexdigest()[:7]}"
