"""Downloading a bundle, and checking it against its manifest."""

import json
import logging
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests

from dlasplit.bundle.contents import hashes_of, verdict_line
from dlasplit.bundle.destination import drafted
from dlasplit.client.http import Client
from dlasplit.plans.bundles import MANIFEST
from dlasplit.protocol import WARNINGS_HEADER
from dlasplit.results import Deployment, Result
from dlasplit.study.serialization import load
from dlasplit_spaces.errors import RunError

_log = logging.getLogger(__name__)


def fetch_bundle(
    client: Client, path: str, query: Mapping[str, Any], out: Path
) -> Result | Deployment:
    """Download a bundle to the folder `out`, which changes only if the download is whole."""
    answer = client.ask("GET", path, params=query, stream=True)
    with drafted(out) as draft, tempfile.TemporaryFile(dir=draft) as file:
        try:
            for chunk in answer.iter_content(2**20):
                file.write(chunk)
            zipfile.ZipFile(file).extractall(draft)
        except (requests.RequestException, zipfile.BadZipFile) as error:
            raise RunError("The download broke off. Export again.") from error
        manifest = _checked_manifest(draft)
        plan = {} if "deployment" in manifest else json.loads((draft / "plan.json").read_bytes())
    warnings = json.loads(answer.headers.get(WARNINGS_HEADER, "[]"))
    for warning in warnings:
        _log.warning("%s", warning)
    if "deployment" in manifest:
        return load(Deployment, manifest["deployment"])
    if trade := manifest.get("trade"):
        verdict = verdict_line(manifest["result"]["trial"], trade["message"])
        if verdict not in warnings:
            _log.info("%s", verdict)
    layers = []
    for layer in plan["layers"]:
        device, precision = layer["actual"].split(":")
        layers.append({"name": layer["name"], "device": device, "precision": precision})
    return load(Result, manifest["result"] | {"layers": layers})


def _checked_manifest(bundle: Path) -> dict[str, Any]:
    """Return the manifest, if it lists exactly the files that came with it.

    The paths in the manifest are never opened.
    """
    hashes = hashes_of(bundle)
    if hashes.pop(MANIFEST, None):
        with suppress(ValueError, LookupError, TypeError):
            manifest: dict[str, Any] = json.loads((bundle / MANIFEST).read_bytes())
            if manifest["sha256"] == hashes:
                return manifest
    raise RunError("The bundle was damaged on its way. Export again.")
