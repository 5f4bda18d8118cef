"""Reading a bundle of one engine that `export` has written."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from dlasplit.study.serialization import check_format, load
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.model.convert import to_graph
from dlasplit_spaces.model.read import read_model
from dlasplit_spaces.plan import CHOICE_NAMED, BuildOptions, Choice, Plan

MANIFEST = "manifest.json"


class StoredBundle:
    """A bundle's folder. Use it within `opened_bundle`, which explains a damaged one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = json.loads((folder / MANIFEST).read_bytes())
        if "deployment" in self.manifest:
            raise InputError(f"{folder} holds several engines. Give the folder of one of them.")
        check_format(self.manifest["format"], folder)

    @cached_property
    def plan_json(self) -> Any:
        return json.loads((self.folder / "plan.json").read_bytes())

    def plan(self) -> Plan:
        plain = self.plan_json
        options, rewrites = load(BuildOptions, plain["options"]), tuple(plain.get("rewrites", ()))
        return Plan(self.choices("asked"), options, plain["automatic"], rewrites)

    def choices(self, key: str) -> dict[str, Choice]:
        """Return each node's choice that was `asked`, or its `actual` one."""
        return {layer["name"]: CHOICE_NAMED[layer[key]] for layer in self.plan_json["layers"]}

    def graph(self) -> Graph:
        return to_graph(read_model(self.folder / "model.onnx"))


def is_bundle(path: Path) -> bool:
    return (path / MANIFEST).is_file()


@contextmanager
def opened_bundle(folder: Path) -> Iterator[StoredBundle]:
    try:
        yield StoredBundle(folder)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder} is no bundle of one engine. Give a folder that `dlasplit export` wrote."
        ) from error
