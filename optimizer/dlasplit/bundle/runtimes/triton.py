"""A model repository for Triton's TensorRT backend."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit.bundle.runtimes.instructions import Instructions
from dlasplit.bundle.runtimes.literals import c_string

_TYPES = {
    "float32": "TYPE_FP32",
    "float16": "TYPE_FP16",
    "bfloat16": "TYPE_BF16",
    "int64": "TYPE_INT64",
    "int32": "TYPE_INT32",
    "int8": "TYPE_INT8",
    "uint8": "TYPE_UINT8",
    "bool": "TYPE_BOOL",
}


def write(context: ExportContext, folder: Path) -> Instructions:
    """Write the model's folder in the repository, with its config and a copy of any engine."""
    name = _model_name(context)
    (folder / name).mkdir()
    config = "".join(f"{line}\n" for line in _config(name, context))
    (folder / name / "config.pbtxt").write_text(config, encoding="ascii")
    commands = ['tritonserver --model-repository="$PWD/triton"']
    version = f"triton/{name}/1"
    build = f"python3 build_engine.py --out {version}/model.plan"
    if context.engine:
        (context.bundle / version).mkdir()
        shutil.copyfile(context.bundle / context.engine, context.bundle / version / "model.plan")
    else:
        commands = [f"mkdir -p {version}", build, *commands]
    note = (
        f"The model is called {name}. Requests have the engine's whole shapes, batch included. "
        "Triton's own TensorRT must be the one that built the engine."
    )
    return Instructions(commands, [note], rebuild_commands=[build])


def _model_name(context: ExportContext) -> str:
    """Return a name for the model that is safe as a folder's name and as a part of a URL."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", Path(context.model_name).stem)[:100].strip("_-")
    name = stem or "model"
    return f"{name}-timing-only" if context.timing_only else name


def _config(name: str, context: ExportContext) -> Iterator[str]:
    """Yield the lines of `config.pbtxt`."""
    graph = context.workload.graph
    yield f"name: {c_string(name)}"
    yield 'platform: "tensorrt_plan"'
    yield "max_batch_size: 0"
    for field, tensors in ("input", graph.inputs), ("output", graph.outputs):
        for tensor in tensors:
            yield f"{field} {{"
            yield f"  name: {c_string(tensor)}"
            # Triton completes from the engine what is left out.
            if data_type := _TYPES.get(context.engine_type(tensor)):
                yield f"  data_type: {data_type}"
            if shape := graph.tensors[tensor].shape:
                yield f"  dims: {list(shape)}"
            yield "}"
    yield "instance_group {"
    yield "  kind: KIND_GPU"
    yield f"  count: {context.copies}"
    if context.dla_core is not None:
        yield f"  secondary_devices {{ kind: KIND_NVDLA device_id: {context.dla_core} }}"
    yield "}"
