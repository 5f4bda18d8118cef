"""Uploading a search's files."""

import json
import logging
import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dlasplit.client.http import Client
from dlasplit.disk import as_paths
from dlasplit.options import OPTIONS, FileKind, SearchOptions
from dlasplit.protocol import NO_BUNDLES
from dlasplit.quantities import NO_LIMIT
from dlasplit.scenario_file import read_scenario_file
from dlasplit_spaces.calibration_cache import read_cache
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.read import external_files
from dlasplit_spaces.samples.paths import cache_and_samples, is_hidden, sample_groups
from dlasplit_spaces.space.file import load_definition, preset_named
from dlasplit_spaces.steps import step
from dlasplit_spaces.text import count, format_bytes

_log = logging.getLogger(__name__)


def send_files(client: Client, options: SearchOptions) -> dict[str, Any]:
    """Check and upload the files that the options name. Return the request's fields for them."""
    given = {name: getattr(options, name) for name, option in OPTIONS.items() if option.file}
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as scratch:
        files, fields = _named_files(given | ({"model": None} if options.has_scenario else {}))
        if options.has_scenario:
            path = Path(options.model).expanduser()
            own, text = _scenario_files(path)
            (rewritten := Path(scratch, "scenario")).write_text(text, encoding="utf-8")
            fields["model"] = f"model/{path.name}"
            files |= {f"model/{name}": file for name, file in own.items()}
            files[fields["model"]] = rewritten
        return {"upload": _upload(client, files), **fields}


def _named_files(
    given: Mapping[str, Any], prefix: str = ""
) -> tuple[dict[str, Path], dict[str, Any]]:
    """Return the files of some options by their names in the upload, and the options' values."""
    files: dict[str, Path] = {}
    fields: dict[str, Any] = {}
    for name, value in given.items():
        if value is None:
            continue
        if name == "labels" and as_paths(value) == as_paths(given.get("validate")):
            (fields[name],) = fields["validate"]  # class folders, which are sent once
            continue
        kind = OPTIONS[name].file
        assert kind
        option_files, fields[name] = _files_of(prefix + name, kind, value)
        files |= option_files
    return files, fields


def _scenario_files(path: Path) -> tuple[dict[str, Path], str]:
    """Return the files that a scenario names, and its text with their names in the upload."""
    scenario = read_scenario_file(path)
    files: dict[str, Path] = {}
    content = scenario.model_dump(by_alias=True, exclude_unset=True)
    for entry, plain in zip(scenario.models, content["models"], strict=True):
        if entry.bundle:
            raise InputError(NO_BUNDLES)
        given: dict[str, Any] = {}
        for name, names in sorted(entry.files().items(), key=lambda pair: pair[0] == "labels"):
            paths = [path.parent / Path(each).expanduser() for each in names]
            given[name] = paths if OPTIONS[name].file is FileKind.SAMPLES else paths[0]
        own, fields = _named_files(given, f"{entry.name}/")
        files |= own
        plain |= fields | ({"max_drift": NO_LIMIT} if entry.max_drift == math.inf else {})
    return files, json.dumps(content, ensure_ascii=False, indent=2)


def _files_of(folder: str, kind: FileKind, value: Any) -> tuple[dict[str, Path], str | list[str]]:
    """Return one option's files by their names in the upload, and its value in the request."""
    if kind is FileKind.SAMPLES:
        return _sample_files(folder, as_paths(value))
    if kind is FileKind.SPACE:
        load_definition(value)
        if preset := preset_named(value):
            return {}, preset
    path = Path(value).expanduser()
    if kind is FileKind.LABELS and path.is_dir():
        inside = {file.relative_to(path): file for file in path.rglob("*") if file.is_file()}
        visible = {
            name: file for name, file in inside.items() if not any(map(is_hidden, name.parts))
        }
        return {f"{folder}/{name}": file for name, file in visible.items()}, folder
    weights = external_files(path) if kind is FileKind.MODEL else ()
    files = {f"{folder}/{name}": path.parent / name for name in (Path(path.name), *weights)}
    return files, f"{folder}/{path.name}"


def _upload(client: Client, files: Mapping[str, Path]) -> str:
    """Send files as a new upload, and return its id."""
    upload = client.json("POST", "/api/uploads")
    size = sum(file.stat().st_size for file in files.values())
    if size > upload["max_bytes"]:
        raise InputError(
            f"The files come to {format_bytes(size)}, and the service takes "
            f"{format_bytes(upload['max_bytes'])}. "
            "Send fewer samples, or have its operator raise --max-upload."
        )
    _log.info("Sending %s, %s.", count(len(files), "file"), format_bytes(size))
    with step("Sending", "file", len(files)) as sending:
        for name, file in sending.counting(files.items()):
            with file.open("rb") as content:
                url = f"/api/uploads/{upload['id']}/{quote(name, errors='replace')}"
                client.ask("PUT", url, data=content if file.stat().st_size else b"")
    return str(upload["id"])


def _sample_files(folder: str, paths: Sequence[Path]) -> tuple[dict[str, Path], list[str]]:
    """Return the files by their names in the upload, and the paths there that stand for `paths`.

    Lists and patterns are read here. Their files go as a folder, in which the service finds the
    samples under the same names and in the same order as a search on this machine would.
    """
    cache, sampled = cache_and_samples(paths)
    files, given = {}, []
    if cache:
        read_cache(cache)
        given.append(f"{folder}/cache/{cache.name}")
        files[given[0]] = cache
    groups = sample_groups(sampled)
    if sampled and not groups:
        raise InputError(f"{sampled[0]} names no image and no .npy or .npz file. Check it.")
    for number, group in enumerate(groups):
        given.append(f"{folder}/{number}")
        for name, file in group:
            visible = (f"-{part}" if is_hidden(part) else part for part in Path(name).parts)
            files["/".join([given[-1], *visible])] = file
    return files, given
