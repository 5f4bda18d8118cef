"""The engine behind the JSON header from which Ultralytics learns the task and the DLA core."""

import ast
import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx

from dlasplit.bundle.runtimes.context import Shipment, engine_name
from dlasplit.bundle.runtimes.instructions import Advice
from dlasplit.bundle.runtimes.sources import add_header
from dlasplit.strict_json import to_json

_LITERALS = ("stride", "names", "args", "end2end", "kpt_shape", "kpt_names")
"""The values that are not text. An ONNX export holds each as Python prints it."""

_NEEDED = ("task", "stride", "names")


def write(shipment: Shipment, folder: Path) -> Advice:
    header = _header(shipment)
    (folder / add_header.HEADER).write_text(to_json(header, indent=2) + "\n", encoding="ascii")
    shutil.copyfile(add_header.__file__, folder / "add_header.py")
    target = f"ultralytics/{engine_name(timing_only=shipment.timing_only)}"
    finish = f"python3 ultralytics/add_header.py {shipment.engine_file} {target}"
    commands = [f"yolo predict model={target} source=image.jpg"]
    if shipment.engine:
        add_header.add_header(header, shipment.bundle / shipment.engine, shipment.bundle / target)
    else:
        commands = [*shipment.first_commands, finish, *commands]
    warnings = []
    if missing := [key for key in _NEEDED if key not in header]:
        warnings.append(
            f"The model's metadata has no {', '.join(missing)}, which Ultralytics' own exports "
            f"carry. Complete ultralytics/{add_header.HEADER}, then run `{finish}`."
        )
    note = f"`dla` in {add_header.HEADER} is the core. After a change there, run `{finish}`."
    return Advice(commands, [note] * ("dla" in header), warnings, [shipment.rebuilding, finish])


def _header(shipment: Shipment) -> dict[str, Any]:
    batch, channels, *size = shipment.workload.graph.tensors["images"].shape or ()
    header = _metadata(shipment.bundle / "model.onnx")
    # The export may have had dynamic shapes. The engine's are fixed.
    header |= {"batch": batch, "channels": channels, "imgsz": size}
    header["args"] = header.get("args", {}) | {"batch": batch, "dynamic": False}
    header.pop("dla", None)
    if shipment.dla_core is not None:
        header["dla"] = str(shipment.dla_core)
    return header


def _metadata(model: Path) -> dict[str, Any]:
    """Less any value that is damaged, since some releases of Ultralytics evaluate such text."""
    metadata: dict[str, Any] = {one.key: one.value for one in onnx.load(model).metadata_props}
    for key in _LITERALS:
        with suppress(KeyError, ValueError, SyntaxError, TypeError):
            value = json.loads(json.dumps(ast.literal_eval(metadata.pop(key))))
            if not isinstance(value, str) and (key != "args" or isinstance(value, dict)):
                metadata[key] = value
    return metadata
