"""Putting a bundle in its folder without touching the files that the user keeps there."""

import json
import logging
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dlasplit.bundle.contents import files_in
from dlasplit.disk import flush
from dlasplit.plans.bundles import MANIFEST
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import first_few

_DRAFT_PREFIX = ".dlasplit-draft-"
_MANIFEST = Path(MANIFEST)

_log = logging.getLogger(__name__)


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    """Yield a draft folder to fill, whose files then replace any earlier bundle in `out`."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    existed = out.exists()
    out.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=_DRAFT_PREFIX, dir=out))
    try:
        yield draft
        _install(draft, out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if not existed and not any(out.iterdir()):
            out.rmdir()


def _install(draft: Path, out: Path) -> None:
    """Move the draft's files into `out`, the manifest last.

    If a file of the user's is in the way, this raises before anything has changed.
    """
    new = sorted(files_in(draft), key=lambda name: name == _MANIFEST)
    earlier, changed = _earlier_bundle(out)
    obstacles = (_obstacle(out, name, draft / name, earlier) for name in new)
    if taken := sorted({str(name) for name in obstacles if name}):
        raise InputError(
            f"{out} has its own {first_few(taken)}, which the bundle would overwrite. "
            "Give --out another folder."
        )
    flush(*(draft / name for name in new))
    for name in earlier:
        (out / name).unlink()
    for folder in _folders(earlier):
        with suppress(OSError):  # it holds something of the user's
            (out / folder).rmdir()
    for name in new:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(out / name)
    flush(*(out / folder for folder in _folders(new)), out)
    if stale := [str(name) for name in changed if name not in new]:
        _log.warning("Kept %s of the earlier bundle, since you changed it.", first_few(stale))


def _folders(names: Iterable[Path]) -> list[Path]:
    """Return the folders that lead to these files, each before its parent."""
    return sorted({folder for name in names for folder in name.parents[:-1]}, reverse=True)


def _earlier_bundle(out: Path) -> tuple[list[Path], list[Path]]:
    """Return the files of an earlier export in two lists: unchanged, and changed by the user."""
    if not _is_within(out, _MANIFEST):
        return [], []
    try:
        manifest = json.loads((out / MANIFEST).read_bytes())
        listed = dict(manifest["sha256"]) if manifest["dlasplit"] else {}
        hashes = {Path(name): digest for name, digest in listed.items()}
        present = [name for name in hashes if _is_within(out, name)]
    except (OSError, ValueError, LookupError, TypeError):
        return [], []
    changed = [name for name in present if sha256(out / name) != hashes[name]]
    return [*(name for name in present if name not in changed), _MANIFEST], changed


def _is_within(out: Path, name: Path) -> bool:
    """Whether `name` is a file inside `out` whose path has no symbolic link and no `..`."""
    if name.is_absolute() or ".." in name.parts:
        return False
    steps = (name, *name.parents[:-1])
    return (out / name).is_file() and not any((out / step).is_symlink() for step in steps)


def _obstacle(out: Path, name: Path, new: Path, earlier: list[Path]) -> Path | None:
    """Return the user's file or link that is at a new file's path or on the way to it, if any."""
    for step in (*reversed(name.parents[:-1]), name):
        present = out / step
        if present.is_symlink():
            return step
        if step in earlier or not present.exists():
            return None
        if step != name and not present.is_dir():
            return step
    return None if present.is_file() and sha256(present) == sha256(new) else name
