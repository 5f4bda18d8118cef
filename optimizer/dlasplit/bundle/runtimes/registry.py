"""The table of runtimes, each with the function that writes its files."""

import logging
import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from dlasplit.bundle.runtimes import cpp, cudla, deepstream, triton, trtexec, ultralytics
from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit.bundle.runtimes.instructions import Instructions
from dlasplit_spaces.runtimes import Runtime, check_takes_model

_WRITERS: Mapping[Runtime, Callable[[ExportContext, Path], Instructions]] = {
    "cpp": cpp.write,
    "cudla": cudla.write,
    "deepstream": deepstream.write,
    "triton": triton.write,
    "trtexec": trtexec.write,
    "ultralytics": ultralytics.write,
}

_TIMING_ONLY = "This is for timing only: the INT8 ranges are placeholders, and the outputs wrong."

_log = logging.getLogger(__name__)


def add_files(runtime: Runtime, context: ExportContext, *, is_quiet: bool = False) -> str:
    """Write a runtime's files and README, and return the next step to tell the user.

    If `is_quiet`, the warnings are only in that README, as the user did not ask for this runtime.
    """
    if runtime == "python":
        return "The bundle's load_engine.py runs the engine from Python."
    check_takes_model(runtime, context.workload.graph)
    folder = context.bundle / runtime
    folder.mkdir()
    instructions = _WRITERS[runtime](context, folder)
    if context.workload.plugins and runtime != "trtexec":
        preload = shlex.quote(":".join(context.workload.plugins))
        needs = f"The engine needs its plugins. Start {runtime} with LD_PRELOAD={preload}."
        instructions = replace(instructions, warnings=[*instructions.warnings, needs])
    if context.ends:
        ends = (
            f"This is the model without its ends. Run {' and '.join(context.ends)} yourself, as "
            "load_engine.py does with ONNX Runtime. The files' tensors connect by name."
        )
        instructions = replace(instructions, warnings=[*instructions.warnings, ends])
    for warning in [] if is_quiet else instructions.warnings:
        _log.warning("%s", warning)
    warnings = instructions.warnings
    if context.timing_only:
        warnings = [_TIMING_ONLY, *warnings]
    readme = replace(
        instructions,
        warnings=warnings,
        rebuild_commands=instructions.rebuild_commands or [context.rebuild_command],
    )
    title = "The loadable for cuDLA" if runtime == "cudla" else f"The engine in {runtime}"
    (folder / "README.md").write_text(readme.page(title), encoding="utf-8")
    if not instructions.commands:
        return f"Next, see {runtime}/README.md in the bundle."
    return f"Next, in the bundle's folder on the board: {' && '.join(instructions.commands)}"
