"""An engine for Ultralytics, which reads the task and the DLA core from a JSON header before it."""

import ast
import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx

from dlasplit.bundle.runtimes.context import ExportContext, engine_name
from dlasplit.bundle.runtimes.instructions import Instructions
from dlasplit.bundle.runtimes.sources import add_header
from dlasplit.strict_json import to_json

_LITERALS = ("stride", "names", "args", "end2end", "kpt_shape", "kpt_names")
"""The metadata keys whose values are not text. An ONNX export holds them as Python literals."""

_NEEDED = ("task", "stride", "names")


def write(context: ExportContext, folder: Path) -> Instructions:
    """Write the header, the script that adds it, and any engine with the header added."""
    header = _header(context)
    (folder / add_header.HEADER).write_text(to_json(header, indent=2) + "\n", encoding="ascii")
    shutil.copyfile(add_header.__file__, folder / "add_header.py")
    target = f"ultralytics/{engine_name(timing_only=context.timing_only)}"
    finish = f"python3 ultralytics/add_header.py {context.engine_file} {target}"
    commands = [f"yolo predict model={target} source=image.jpg"]
    if context.engine:
        add_header.add_header(header, context.bundle / context.engine, context.bundle / target)
    else:
        commands = [*context.first_commands, finish, *commands]
    warnings = []
    if missing := [key for key in _NEEDED if key not in header]:
        warnings.append(
            f"The model's metadata has no {', '.join(missing)}, which Ultralytics' own exports "
            f"carry. Complete ultralytics/{add_header.HEADER}, then run `{finish}`."
        )
    notes = []
    if "dla" in header:
        notes.append(
            f"`dla` in {add_header.HEADER} is the core. After a change there, run `{finish}`."
        )
    return Instructions(commands, notes, warnings, [context.rebuild_command, finish])


def _header(context: ExportContext) -> dict[str, Any]:
    """Return the model's metadata, with the engine's shapes and DLA core."""
    batch, channels, *size = context.workload.graph.tensors["images"].shape or ()
    header = _metadata(context.bundle / "model.onnx")
    # The export may have had dynamic shapes. The engine's are fixed.
    header |= {"batch": batch, "channels": channels, "imgsz": size}
    header["args"] = header.get("args", {}) | {"batch": batch, "dynamic": False}
    header.pop("dla", None)
    if context.dla_core is not None:
        header["dla"] = str(context.dla_core)
    return header


def _metadata(model: Path) -> dict[str, Any]:
    """Return the ONNX file's metadata, with its literals parsed.

    A damaged literal is left out, since some releases of Ultralytics evaluate such text.
    """
    metadata: dict[str, Any] = {entry.key: entry.value for entry in onnx.load(model).metadata_props}
    for key in _LITERALS:
        with suppress(KeyError, ValueError, SyntaxError, TypeError):
            value = json.loads(json.dumps(ast.literal_eval(metadata.pop(key))))
            if not isinstance(value, str) and (key != "args" or isinstance(value, dict)):
                metadata[key] = value
    return metadata
