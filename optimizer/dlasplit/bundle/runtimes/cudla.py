"""A standalone DLA loadable for cuDLA, with its tensors' layouts and the code that packs them."""

import shutil
from pathlib import Path
from typing import Any

from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit.bundle.runtimes.instructions import Instructions
from dlasplit.bundle.runtimes.literals import c_string
from dlasplit.strict_json import to_json
from dlasplit_spaces.layouts import layout_of
from dlasplit_workers.board import LOADABLE_FILE
from dlasplit_workers.trt.plan_json import io_scales

FORMAT = 1
"""The format number of tensors.json."""

_SOURCES = Path(__file__).with_name("sources")

_TENSORS_H = """\
// The inputs and outputs of this bundle's loadable, for dlasplit::pack and dlasplit::unpack.
#pragma once

#include <map>
#include <string>

#include "layout.h"

namespace bundle {{

inline const std::map<std::string, dlasplit::Layout> tensors{{
{entries}}};

}}  // namespace bundle
"""

_NOTES = (
    "The bundle's figures are those of the TensorRT engine of the same plan. dlasplit has not run "
    "the loadable, and TensorRT cannot load it.",
    "To run it, start from NVIDIA's samples: https://github.com/NVIDIA-AI-IOT/cuDLA-samples has "
    "both the hybrid and the standalone mode.",
    "tensors.json gives each tensor's type, format, strides, size and scale. tensors.h with "
    "layout.h packs and unpacks them in C++, and packing.py does so with NumPy. Find each tensor "
    "by its name in what cudlaModuleGetAttributes returns, and check that the sizes agree.",
)


def write(context: ExportContext, folder: Path) -> Instructions:
    """Write the loadable if a board has built it, and all that it takes to fill its buffers."""
    graph = context.workload.graph
    inputs = [_described(context, name) for name in graph.inputs]
    outputs = [_described(context, name) for name in graph.outputs]
    name = "timing-only.loadable" if context.timing_only else LOADABLE_FILE
    described = {"format": FORMAT, "loadable": name, "inputs": inputs, "outputs": outputs}
    (folder / "tensors.json").write_text(to_json(described, indent=2) + "\n", encoding="utf-8")
    entries = "".join(map(_cpp_entry, inputs + outputs))
    (folder / "tensors.h").write_text(_TENSORS_H.format(entries=entries), encoding="ascii")
    for source in _SOURCES / "packing.py", _SOURCES / "cpp" / "layout.h":
        shutil.copyfile(source, folder / source.name)
    build = [f"python3 build_engine.py --loadable --out {folder.name}/{name}"]
    if not context.loadable:
        return Instructions(build, _NOTES, rebuild_commands=build)
    shutil.copyfile(context.loadable, folder / name)
    return Instructions([], [f"The loadable is {name}.", *_NOTES], rebuild_commands=build)


def _described(context: ExportContext, name: str) -> dict[str, Any]:
    port = next(port for port in context.plan.options.io if port.tensor == name)
    shape = context.workload.graph.tensors[name].shape or ()
    return {
        "name": name,
        "type": port.type,
        "format": port.format,
        "shape": shape,
        **layout_of(port, shape, context.probe.chip)._asdict(),
        "scale": io_scales(context.workload, context.plan).get(name),
    }


def _cpp_entry(tensor: dict[str, Any]) -> str:
    """Return a tensor's line in tensors.h, where strides count vectors and not bytes."""
    vectors = [stride // tensor["strides"][-1] for stride in tensor["strides"]]
    shape, strides = (", ".join(map(str, numbers)) for numbers in (tensor["shape"], vectors))
    element = {"fp16": "Half", "int8": "Int8"}[tensor["type"]]
    fields = f"{{{shape}}}, {{{strides}}}, 1, {tensor['lanes']}, {tensor['scale'] or 1.0!r}F"
    return f"    {{{c_string(tensor['name'])}, {{dlasplit::Type::{element}, {fields}}}}},\n"
