"""Finding the error that ended a build among those that follow from it, and what to do."""

import re

from dlasplit.explain.records import Fatal
from dlasplit_workers.parsers.log import BuildLog

_LONGEST_LINE = 600

_CONSEQUENCE = re.compile(
    r"engine != nullptr|Building engine failed|Engine (set up|creation) failed|Failed to create"
    r"|could not be created from|setup failed|Parsing model failed|Failed to parse onnx"
    r"|--- (Begin|End) node|^Aborted|terminate called|kPREFER_PRECISION_CONSTRAINTS cannot"
)
"""Matches the errors that only follow from an earlier one."""

_FIXES = {
    r"Cannot create DLA engine|DLA core \d+ is not available": (
        "This board shows no such DLA core. Orin Nano and Thor have none, Orin NX 8GB has only "
        "core 0, and a container may hide them. Choose another core, or leave --useDLACore out."
    ),
    r"falling back to GPU is not enabled|allowGPUFallback|kDIRECT_IO|forceToUseNvmIO": (
        "Something has to run on the GPU, if only the reformats at both ends. Build with "
        "--allowGPUFallback (the builder flag GPU_FALLBACK)."
    ),
    r"should only have one graph": (
        "A standalone loadable must be one subgraph. `dlasplit check` tells what cuts the model."
    ),
    r"(?i)out[ _]?of[ _]?memory|bad_alloc|could not be allocated|NvMapMemAlloc|\bKilled\b": (
        "Memory ran out. Stop other programs, add swap, or lower the workspace limit."
    ),
    r"Failure to submit program|[Cc]u[Dd][Ll][Aa]|NvMedia|loadable": (
        "The DLA could not load or run a subgraph. Stop other programs that use this core, and "
        "try fewer or smaller subgraphs."
    ),
    r"Could not find any implementation": (
        "No kernel fits that layer. If it is the DLA's, move it to the GPU, or try a smaller batch "
        "or the other precision. If it is the GPU's, raise the workspace limit."
    ),
    r"[Mm]yelin": (
        "TensorRT's compiler for fused GPU layers failed; the DLA has no part in it. Fold the "
        "model's constants and control flow, or use a newer TensorRT."
    ),
    r"magicTag|[Ss]erialization|incompatible device|[Vv]ersion tag": (
        "An engine loads only on the kind of board and the TensorRT that built it. Rebuild it."
    ),
    r"no optimization profile|dynamic (or shape )?inputs?|dynamic shapes": (
        "The DLA needs fixed shapes. Export the model so, or give --shapes."
    ),
    r"[Cc]alibrat|scaling factors|dynamic range": (
        "INT8 needs a scale for each tensor. Give a calibration cache, or allow FP16 too."
    ),
    r"No importer registered|Plugin not found|getPluginCreator": (
        "This TensorRT lacks that operator. Export without it, or load its plugin."
    ),
    r"In function|While parsing node|Assertion failed: ": (
        "TensorRT cannot parse the model. Export it with an opset and operators that it supports."
    ),
    r"Could not open file|cannot be found|No such file": "Check the path of that file.",
}
"""The fix for each of TensorRT's errors, by a regular expression. The first match counts."""

_UNKNOWN_ERROR_FIX = "Build again with --verbose, and read the lines before this one."
_NO_ERROR_LINE_FIX = (
    "The log has no error line. Errors go to standard error: save it with `> build.log 2>&1`."
)


def fatal_in(log: BuildLog) -> Fatal | None:
    """Return the error that ended a run, with its fix.

    The result is `None` if the run passed, or shows no error after its engine was built.
    """
    errors = log.errors[log.errors_survived or 0 :]
    if log.trace.verdict == "passed" or not (errors or log.trace.verdict):
        return None
    errors = errors[-50:] or log.errors[-50:]
    causes = [line[:_LONGEST_LINE] for line in errors if not _CONSEQUENCE.search(line)]
    for pattern, fix in _FIXES.items():
        if lines := [line for line in causes if re.search(pattern, line)]:
            return Fatal(lines[-1], fix)
    if line := next(iter(causes or errors), None):
        return Fatal(line[:_LONGEST_LINE], _UNKNOWN_ERROR_FIX)
    return Fatal(None, _NO_ERROR_LINE_FIX)
