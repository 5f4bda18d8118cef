"""A config file for DeepStream's nvinfer."""

from pathlib import Path

from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit.bundle.runtimes.deepstream_input import Keys, input_keys
from dlasplit.bundle.runtimes.instructions import Instructions, quoted
from dlasplit.bundle.runtimes.layers import requested_choices, unnamed_layer_warnings
from dlasplit.bundle.runtimes.literals import key_file_item
from dlasplit.plans.nvinfer import NETWORK_MODES
from dlasplit_spaces.plan import BuildOptions
from dlasplit_workers.board import CALIBRATION_FILE

_RAW_OUTPUTS: Keys = {"network-type": 100, "output-tensor-meta": 1}


def write(context: ExportContext, folder: Path) -> Instructions:
    """Write the config. It names the ONNX file only if nvinfer's build would follow the plan."""
    inputs, warnings = input_keys(context)
    building = _building_keys(context)
    notes = [
        "The outputs arrive as raw tensor metadata. For boxes or classes, set `network-type` and "
        "your model's parser."
    ]
    if context.copies > 1:
        notes.append(
            f"The deployment has {context.copies} copies of this engine. Use the config in as many "
            "nvinfer elements, each for its own share of the sources."
        )
    if obstacle := _obstacle(context):
        warnings.append(
            f"nvinfer cannot build this plan itself: {obstacle}. So its config has no onnx-file, "
            "and only loads the engine."
        )
    else:
        building = {"onnx-file": "../model.onnx", **building}
        warnings += unnamed_layer_warnings(context, "nvinfer's own build")
        notes.append(
            "If the engine does not load, nvinfer builds one from `onnx-file`, with builder flags "
            "of its own. Its speed and accuracy are then unmeasured."
        )
    caveat = ", for timing only: its outputs are wrong" if context.timing_only else ""
    sections = {
        f"The engine{caveat}": _engine_keys(context),
        "Used only if the engine does not load, and there is an onnx-file": building,
        "The input": inputs,
        "The outputs, as raw tensors": {"gie-unique-id": context.number, **_RAW_OUTPUTS},
    }
    name = "nvinfer-timing-only.txt" if context.timing_only else "nvinfer.txt"
    (folder / name).write_text(_key_file(sections), encoding="utf-8")
    return Instructions([*context.first_commands, _pipeline(name, inputs)], notes, warnings)


def _engine_keys(context: ExportContext) -> Keys:
    graph = context.workload.graph
    keys: Keys = {
        "model-engine-file": f"../{context.engine_file}",
        "batch-size": (graph.tensors[graph.inputs[0]].shape or (1,))[0],
    }
    if context.asks_for_dla:
        keys |= {"enable-dla": 1, "use-dla-core": context.workload.dla_core}
    return keys


def _building_keys(context: ExportContext) -> Keys:
    """Return the keys that nvinfer uses only when it builds an engine itself."""
    if context.is_typed:
        return {}
    lowest = next(precision for precision in NETWORK_MODES if precision in context.precisions)
    keys: Keys = {"network-mode": NETWORK_MODES[lowest]}
    if lowest == "int8" and (context.bundle / CALIBRATION_FILE).exists():
        keys["int8-calib-file"] = f"../{CALIBRATION_FILE}"
    if context.plan.options.workspace_mib is not None:
        keys["workspace-size"] = context.plan.options.workspace_mib
    if (choices := requested_choices(context)) and not _names_with_colons(context):
        items = (f"{name}:{choice.precision}:{choice.device}" for name, choice in choices.items())
        keys["layer-device-precision"] = ";".join(map(key_file_item, items))
    return keys


def _obstacle(context: ExportContext) -> str | None:
    """Return the reason why an engine that nvinfer builds would differ from the plan, if any."""
    options = context.plan.options
    if context.is_typed:
        return "its keys for precisions and devices are those of TensorRT 10 and earlier"
    if context.timing_only:
        return "it has no placeholder INT8 ranges"
    if "int8" in context.precisions and not (context.bundle / CALIBRATION_FILE).exists():
        return f"the bundle has no {CALIBRATION_FILE}"
    if names := _names_with_colons(context):
        return f"in DeepStream 6, layer-device-precision cuts {quoted(names)} at the first colon"
    if {"int8", "fp16"} <= context.precisions:
        return "in DeepStream 6, its INT8 mode leaves FP16 off, and the plan has both"
    if options != BuildOptions(workspace_mib=options.workspace_mib):
        return "of the plan's build options, it can set only the workspace"
    return None


def _names_with_colons(context: ExportContext) -> list[str]:
    return [name for name in requested_choices(context) if ":" in name]


def _key_file(sections: dict[str, Keys]) -> str:
    lines = ["[property]"]
    for comment, keys in sections.items():
        if keys:
            lines += ["", f"# {comment}.", *(f"{key}={value}" for key, value in keys.items())]
    return "\n".join(lines) + "\n"


def _pipeline(config: str, inputs: Keys) -> str:
    """Return a GStreamer command that runs the config on a video."""
    elements = [
        "nvurisrcbin uri=file:///path/to/video.mp4",
        "mux.sink_0 nvstreammux name=mux batch-size=1 width=1280 height=720",
    ]
    if "input-tensor-from-meta" in inputs:
        elements.append("nvdspreprocess config-file=preprocess.txt")
    elements += [f"nvinfer config-file-path=deepstream/{config}", "fakesink"]
    return f"gst-launch-1.0 {' ! '.join(elements)}"
