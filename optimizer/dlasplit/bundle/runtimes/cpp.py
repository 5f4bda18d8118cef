"""A C++ loader with its CMake project. Only bundle.h differs from bundle to bundle."""

import shutil
from pathlib import Path

from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit.bundle.runtimes.instructions import Instructions
from dlasplit.bundle.runtimes.literals import c_string
from dlasplit_workers.trt.plan_json import io_scales

_SOURCES = Path(__file__).with_name("sources") / "cpp"

_BUNDLE_H = """\
// What this bundle's engine does not tell about itself.
#pragma once

#include <map>
#include <string>

namespace bundle {{

inline constexpr int dlaCore = {core};

// If so, the INT8 ranges are placeholders and the outputs are wrong.
inline constexpr bool timingOnly = {timing_only};

// For each INT8 input and output: real value = integer * scale.
inline const std::map<std::string, float> scales{{{scales}}};

}}  // namespace bundle
"""


def write(context: ExportContext, folder: Path) -> Instructions:
    """Copy the loader's sources, and write `bundle.h` for this engine."""
    for source in _SOURCES.iterdir():
        shutil.copyfile(source, folder / source.name)
    scales = _scales(context).items()
    entries = "".join(f"    {{{c_string(name)}, {scale!r}F}},\n" for name, scale in scales)
    header = _BUNDLE_H.format(
        core=context.dla_core or 0,
        timing_only=str(context.timing_only).lower(),
        scales=entries and f"\n{entries}",
    )
    (folder / "bundle.h").write_text(header, encoding="ascii")
    commands = [
        *context.first_commands,
        "cmake -S cpp -B cpp/build",
        "cmake --build cpp/build",
        f"cpp/build/run_engine {context.engine_file}",
    ]
    note = (
        "That runs once on zeros. `--input FILE` and `--output FILE` give raw FP32 files in plain "
        "order, once for each tensor as it lists them, and `--dla-core N` another core. For a "
        "program of your own, copy engine.h, engine.cpp, layout.h and bundle.h."
    )
    return Instructions(commands, [note])


def _scales(context: ExportContext) -> dict[str, float]:
    """Return the scale of each INT8 input and output. It is 1 for one that is INT8 in the model."""
    graph = context.workload.graph
    integers = (
        name for name in (*graph.inputs, *graph.outputs) if graph.tensors[name].dtype == "int8"
    )
    return dict.fromkeys(integers, 1.0) | io_scales(context.workload, context.plan)
