"""Telling which kind of file a plan is in, and reading it."""

import re
import shutil
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from dlasplit.disk import AnyPath
from dlasplit.plans.bundles import MANIFEST, is_bundle, opened_bundle
from dlasplit.plans.nvinfer import is_nvinfer, read_nvinfer
from dlasplit.plans.plan_file import read_plan_file
from dlasplit.plans.records import GivenPlan, Rule
from dlasplit.plans.trtexec import is_trtexec, read_trtexec
from dlasplit.study.folder import StudyFolder
from dlasplit_spaces.digest import sha256
from dlasplit_spaces.errors import InputError
from dlasplit_spaces.text import read_text

_OWN_KEYS = re.compile(r"(?im)^[\s{]*\"?(layers|default|version)\"? *:")


def read_plan(file: AnyPath) -> GivenPlan:
    """Read a plan file, a bundle, a trtexec command or an nvinfer config. `-` is pasted text."""
    if str(file) == "-":
        with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
            with (path := Path(folder, "pasted")).open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
            return _read_text_file(path, "The pasted text")
    path = Path(file).expanduser()
    if bundle := _bundle_of(path):
        return _read_bundle(bundle)
    return _read_text_file(path, str(path))


def _read_text_file(path: Path, source: str) -> GivenPlan:
    text = read_text(path)
    if is_nvinfer(text):
        return read_nvinfer(text, source)
    if _OWN_KEYS.search(text):
        return read_plan_file(path, source)
    if is_trtexec(text):
        return read_trtexec(text, source, path.parent)
    raise InputError(
        f"{source} holds no plan. Give a file that `dlasplit plan` wrote, a bundle, a trtexec "
        "command or an nvinfer config."
    )


def _bundle_of(path: Path) -> Path | None:
    """Return the bundle that a path is, or of which it is an unchanged file.

    A bundle's scripts and configs cannot say all of its plan, such as the model's rewrites.
    """
    if StudyFolder(path).is_created():
        raise InputError(f"{path} is a study. Write its plan to a file with `dlasplit plan`.")
    if path.is_dir():
        return path
    for folder in filter(is_bundle, path.absolute().parents[:2] if path.is_file() else ()):
        name = path.absolute().relative_to(folder).as_posix()
        if name in ("plan.json", MANIFEST) or sha256(path) in read_text(folder / MANIFEST):
            return folder
    return None


def _read_bundle(folder: Path) -> GivenPlan:
    with opened_bundle(folder) as bundle:
        plan, graph = bundle.plan(), bundle.graph()
    rules = [Rule(name=name, **choice._asdict()) for name, choice in plan.layers.items()]
    return GivenPlan(
        source=str(folder),
        default=next(iter(plan.layers.values())) if plan.automatic else None,
        rules=() if plan.automatic else rules,
        rewrites=plan.rewrites,
        options={key: value for key, value in asdict(plan.options).items() if key != "io"},
        inputs=[port.format for port in plan.options.io if port.tensor in graph.inputs],
        outputs=[port.format for port in plan.options.io if port.tensor in graph.outputs],
        graph=graph,
    )
