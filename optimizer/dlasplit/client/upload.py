"""Uploading a search's files."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dlasplit.client.http import Client
from dlasplit_spaces.calibration.cache import read_cache
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.read import external_files
from dlasplit_spaces.samples.paths import cache_and_samples, is_hidden, sample_groups
from dlasplit_spaces.space.file import load_definition, preset_named
from dlasplit_spaces.steps import step
from dlasplit_spaces.text import amount, count

_log = logging.getLogger(__name__)


def send_files(
    client: Client, model: Path, beside: Path | None, space: str, calib: Sequence[Path]
) -> dict[str, Any]:
    """Each is checked here first. Gives the fields of a request that name them."""
    load_definition(space)
    models = {"model": model} | ({"beside": beside} if beside else {})
    files = {
        f"{role}/{name}": path.parent / name
        for role, path in models.items()
        for name in (Path(path.name), *external_files(path))
    }
    preset = preset_named(space)
    if not preset:
        files[f"space/{Path(space).name}"] = Path(space)
    calib_files, given = _calibration_files(calib)
    files |= calib_files
    upload = client.json("POST", "/api/uploads")
    size = sum(file.stat().st_size for file in files.values())
    if size > upload["max_bytes"]:
        raise InputError(
            f"The files come to {amount(size)}, and the service takes "
            f"{amount(upload['max_bytes'])}. "
            "Send fewer samples, or have its operator raise --max-upload."
        )
    _log.info("Sending %s, %s.", count(len(files), "file"), amount(size))
    with step("Sending", "file", len(files)) as sending:
        for name, file in sending.counting(files.items()):
            with file.open("rb") as content:
                url = f"/api/uploads/{upload['id']}/{quote(name, errors='replace')}"
                client.ask("PUT", url, data=content if file.stat().st_size else b"")
    return {
        "upload": upload["id"],
        **{role: f"{role}/{path.name}" for role, path in models.items()},
        "space": preset or f"space/{Path(space).name}",
        "calib": given,
    }


def _calibration_files(calib: Sequence[Path]) -> tuple[dict[str, Path], list[str]]:
    """Each file under its name in the upload, and the paths there that stand for `calib`.

    Lists and patterns are read here. Their files go as a folder, in which the service finds the
    samples under the same names and in the same order as a search on this machine would.
    """
    cache, sampled = cache_and_samples(calib)
    files, given = {}, []
    if cache:
        read_cache(cache)
        given.append(f"calib/cache/{cache.name}")
        files[given[0]] = cache
    groups = sample_groups(sampled)
    if sampled and not groups:
        raise InputError(f"{sampled[0]} names no image and no .npy or .npz file. Check it.")
    for number, group in enumerate(groups):
        given.append(f"calib/{number}")
        for name, file in group:
            visible = (f"-{part}" if is_hidden(part) else part for part in Path(name).parts)
            files["/".join([given[-1], *visible])] = file
    return files, given
