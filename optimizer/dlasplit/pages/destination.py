"""Checking the path that a user gives for a page."""

from pathlib import Path

from dlasplit.disk import AnyPath
from dlasplit_spaces.errors import InputError


def page_path(given: AnyPath) -> Path:
    """Return the path for a page, unless writing there would overwrite another kind of file.

    A slip such as `--html *.log` must not cost the user a log.
    """
    path = Path(given).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file for the page, such as report.html.")
    is_taken = path.exists() and (not path.is_file() or path.stat().st_size)
    if is_taken and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The page would overwrite {path}. Name a new file, or one in .html.")
    return path
