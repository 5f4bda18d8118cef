"""Shell scripts that time the engine with trtexec, and that build it anew."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import get_args

from dlasplit.bundle.runtimes.context import ExportContext, engine_name
from dlasplit.bundle.runtimes.instructions import Instructions, quoted
from dlasplit.bundle.runtimes.layers import requested_choices, unnamed_layer_warnings
from dlasplit_spaces.plan import TacticSource
from dlasplit_workers.board import CALIBRATION_FILE, TIMING_CACHE_FILE

_LONGEST_ARGUMENT = 128 * 1024 - 1
"""The most bytes in one command-line argument, under Linux with pages of 4 KiB."""

_TYPES_IN_8 = {"float32": "fp32", "float16": "fp16", "int8": "int8", "int32": "int32"}
_TYPES_IN_10 = _TYPES_IN_8 | {
    "bfloat16": "bf16",
    "int64": "int64",
    "uint8": "uint8",
    "bool": "bool",
}

_SCRIPT = """\
#!/bin/sh
# {purpose} Further arguments go to trtexec.
set -eu
bundle=$(dirname "$0")/..
{setup}exec "${{TRTEXEC:-$(command -v trtexec || echo /usr/src/tensorrt/bin/trtexec)}}" \\
    {arguments} \\
    "$@"
"""


class _Inexpressible(Exception):
    """No trtexec command line builds the plan. The message gives the reason."""


def write(context: ExportContext, folder: Path) -> Instructions:
    """Write `run.sh` and, if a trtexec command can build the plan, `build.sh`."""
    core = [] if context.dla_core is None else [f"--useDLACore={context.dla_core}"]
    load = [_path_flag("--loadEngine", context.engine_file), *core]
    load += [] if context.is_typed else ["--noDataTransfers"]  # the default from TensorRT 11 on
    load += map(shlex.quote, _plugin_flags(context))
    _write_script(folder / "run.sh", "Times the engine, without copies to and from the host.", load)
    commands = [*context.first_commands, "sh trtexec/run.sh"]
    try:
        _write_build(context, folder / "build.sh")
    except _Inexpressible as reason:
        warning = f"No trtexec command builds this plan: {reason}. Build with build_engine.py."
        return Instructions(commands, warnings=[warning])
    note = (
        "`sh trtexec/build.sh` builds the plan anew, as "
        f"{_built_engine(context)}. Its flags are TensorRT {context.probe.identity.tensorrt}'s."
    )
    return Instructions(commands, [note], unnamed_layer_warnings(context, "trtexec/build.sh"))


def _write_build(context: ExportContext, script: Path) -> None:
    files = [
        _path_flag("--onnx", context.onnx_file),
        _path_flag("--saveEngine", _built_engine(context)),
    ]
    # Without a cache, trtexec gives placeholder ranges.
    if "int8" in context.precisions and not context.timing_only and not context.is_typed:
        if not (context.bundle / CALIBRATION_FILE).exists():
            raise _Inexpressible(f"it has INT8 layers, and the bundle no {CALIBRATION_FILE}")
        files.append(_path_flag("--calib", CALIBRATION_FILE))
    setup = ""
    if (context.bundle / TIMING_CACHE_FILE).exists():
        setup = f'cp "$bundle/{TIMING_CACHE_FILE}" "$bundle/trtexec/" # trtexec writes to it\n'
        files.append(_path_flag("--timingCacheFile", f"trtexec/{TIMING_CACHE_FILE}"))
    groups = _precision_flags, _device_flags, _option_flags, _io_flags, _plugin_flags
    flags = [flag for group in groups for flag in group(context)]
    purpose = "Builds the plan"
    if context.timing_only:
        purpose += " with placeholder INT8 ranges"
    _write_script(script, f"{purpose}, and times it.", [*files, *map(shlex.quote, flags)], setup)


def _precision_flags(context: ExportContext) -> Iterator[str]:
    if context.is_typed:
        return
    if context.precisions != {"fp32"}:
        yield "--fp16"
    if "int8" in context.precisions:
        yield "--int8"
    if choices := requested_choices(context):
        yield "--precisionConstraints=prefer"
        precisions = {name: choice.precision for name, choice in choices.items()}
        yield _by_layer("--layerPrecisions", precisions, context)


def _device_flags(context: ExportContext) -> Iterator[str]:
    if not context.asks_for_dla:
        return
    yield f"--useDLACore={context.workload.dla_core}"
    if context.plan.options.adjust_for_dla:
        yield "--adjustForDLA"
    if context.plan.options.dla_only:  # without the fallback, trtexec forbids reformats too
        return
    yield "--allowGPUFallback"
    on_gpu = context.nodes_on_gpu
    if on_gpu and context.tensorrt >= (8, 6):
        yield _by_layer("--layerDeviceTypes", dict.fromkeys(on_gpu, "GPU"), context)
    elif chosen := [name for name in on_gpu if name not in context.probe.refusals]:
        raise _Inexpressible(
            f"before TensorRT 8.6 it has no --layerDeviceTypes, to keep {quoted(chosen)} on the GPU"
        )


def _option_flags(context: ExportContext) -> Iterator[str]:
    options = context.plan.options
    pools = []
    if context.asks_for_dla:
        pools.append(f"dlaSRAM:{options.dla_sram_kib / 1024}")
    if options.workspace_mib is not None:
        pools.append(f"workspace:{options.workspace_mib}")
    if pools:
        yield f"--memPoolSize={','.join(pools)}"
    if (sources := options.tactic_sources) is not None:
        signed = (
            ("+" if source in sources else "-") + source.upper()
            for source in get_args(TacticSource)
            if source.endswith("_convolutions") or not context.is_typed
        )
        yield f"--tacticSources={','.join(signed)}"
    if options.optimization_level is not None:
        if context.tensorrt < (8, 6):
            raise _Inexpressible("before TensorRT 8.6 it has no --builderOptimizationLevel")
        yield f"--builderOptimizationLevel={options.optimization_level}"
    if options.sparse_weights:
        yield "--sparsity=enable"
    yield "--profilingVerbosity=detailed"


def _plugin_flags(context: ExportContext) -> Iterator[str]:
    flag = "--staticPlugins" if context.is_typed else "--plugins"
    return (f"{flag}={library}" for library in context.workload.plugins)


def _io_flags(context: ExportContext) -> Iterator[str]:
    """Yield the I/O format flags. Each lists all inputs or all outputs, in the model's order."""
    graph = context.workload.graph
    known = _TYPES_IN_10 if context.tensorrt >= (10, 0) else _TYPES_IN_8
    formats = {port.tensor: port.format for port in context.plan.options.io}
    for flag, tensors in ("--inputIOFormats", graph.inputs), ("--outputIOFormats", graph.outputs):
        if formats.keys().isdisjoint(tensors):
            continue
        specs = []
        for tensor in tensors:
            dtype = context.engine_type(tensor)
            layout: str = formats.get(tensor, "linear")
            layout = "chw" if layout == "linear" else layout
            if dtype not in known and not context.is_typed:
                raise _Inexpressible(f"{flag} must list {tensor!r}, and has no word for {dtype}")
            specs.append(layout if context.is_typed else f"{known[dtype]}:{layout}")
        yield f"{flag}={','.join(specs)}"


def _by_layer(flag: str, values: Mapping[str, str], context: ExportContext) -> str:
    """Return a flag with a value for each layer name, or raise if trtexec could not parse it."""
    # A star is a wildcard anywhere in a name from TensorRT 10 on, and before that only alone.
    special = ",'*" if context.tensorrt >= (10, 0) else ",'"
    if odd := [name for name in values if name == "*" or any(c in name for c in special)]:
        raise _Inexpressible(f"{flag} cannot hold the comma, quote or star in {quoted(odd)}")
    argument = f"{flag}={','.join(f'{name}:{value}' for name, value in values.items())}"
    if len(argument.encode()) > _LONGEST_ARGUMENT:
        raise _Inexpressible(f"{flag} would pass the 128 KiB that Linux allows one argument")
    return argument


def _built_engine(context: ExportContext) -> str:
    return f"trtexec/{engine_name(timing_only=context.timing_only)}"


def _path_flag(flag: str, name: str) -> str:
    return f'{flag}="$bundle/{name}"'


def _write_script(path: Path, purpose: str, words: Iterable[str], setup: str = "") -> None:
    text = _SCRIPT.format(purpose=purpose, setup=setup, arguments=" \\\n    ".join(words))
    path.write_text(text, encoding="utf-8")
