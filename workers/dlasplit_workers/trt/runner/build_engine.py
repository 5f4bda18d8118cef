#!/usr/bin/env python3
"""Build the TensorRT engine that plan.json describes, from the model.onnx beside it.

    python3 build_engine.py [--out FILE] [--dla-core N]

It needs TensorRT 8.5 to 10.x and NumPy. dlasplit builds every trial with this very code.
"""

from __future__ import annotations

import argparse
import ctypes
import hashlib
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt
from numpy.lib.stride_tricks import as_strided

FORMAT = 1
PLACEHOLDER_RANGE = 4.0
"""The INT8 range of a tensor without a scale, if the plan is for timing only."""

_RESHAPES = {"SHUFFLE", "IDENTITY", "CAST", "SQUEEZE", "UNSQUEEZE"}
_SELECTIONS = _RESHAPES | {"SLICE", "CONCATENATION", "GATHER", "PADDING"}


class BuildError(Exception):
    """No engine can be built. The message says why."""


class ParseError(BuildError):
    """TensorRT cannot read the model, whatever the plan."""


@dataclass
class Layer:
    """A layer of the parsed network, of which one ONNX node can yield several."""

    handle: Any
    kind: str
    inputs: list[Any]
    outputs: list[Any]
    node: str | None = None
    works: bool = False
    """Whether the layer handles the input's values, and not only constants or shapes."""


def check_version() -> None:
    """Raise `BuildError` unless this TensorRT can set each layer's precision."""
    if not (8, 5) <= tuple(int(part) for part in trt.__version__.split(".")[:2]) < (11, 0):
        raise BuildError(
            f"TensorRT {trt.__version__} is not supported: choosing each layer's precision takes "
            "8.5, 8.6 or 10.x. Use JetPack 5.1 to 6.2, or `pip install 'tensorrt<11'` on a desktop."
        )


def check_core(core: int, cores: int) -> None:
    """Raise `BuildError` unless a board with so many DLA cores has this one."""
    if not 0 <= core < cores:
        advice = f"Give --dla-core 0 to {cores - 1}." if cores > 1 else "Leave --dla-core out."
        raise BuildError(f"There is no DLA core {core}: this board has {cores}. {advice}")


class Network:
    """A parsed model with its builder. `nodes` is the `layers` list of a plan."""

    def __init__(self, model: Path, nodes: list[dict[str, Any]], logger: Any) -> None:
        trt.init_libnvinfer_plugins(logger, "")
        self.builder = trt.Builder(logger)
        self.config = self.builder.create_builder_config()
        explicit_batch = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
        self.definition = self.builder.create_network(explicit_batch)
        self._parser = trt.OnnxParser(self.definition, logger)  # it owns the weights
        if not self._parser.parse_from_file(str(model)):
            raise ParseError(_parse_error(self._parser, nodes))
        self.inputs = [self.definition.get_input(i) for i in range(self.definition.num_inputs)]
        self.layers = [_read_layer(self.definition, i) for i in range(self.definition.num_layers)]
        _assign_nodes(self.layers, self.inputs, nodes)

    def allow(self, *flags: str) -> None:
        """Set the builder flags with these names."""
        for flag in flags:
            self.config.set_flag(getattr(trt.BuilderFlag, flag))

    def use_dla(self, core: int, sram_kib: int = 1024) -> None:
        """Make the DLA the default device, with the GPU as its fallback."""
        # Even an all-DLA network needs the fallback: its constants and reformats are the GPU's.
        self.allow("GPU_FALLBACK")
        self.config.DLA_core = core
        self.config.default_device_type = trt.DeviceType.DLA
        # The default, which is 1 MiB in most releases, is not the same in all.
        self.config.set_memory_pool_limit(trt.MemoryPoolType.DLA_MANAGED_SRAM, sram_kib << 10)


def _parse_error(parser: Any, nodes: list[dict[str, Any]]) -> str:
    if not parser.num_errors:
        return f"TensorRT {trt.__version__} cannot read the model."
    error = parser.get_error(0)
    node = nodes[error.node()] if 0 <= error.node() < len(nodes) else None
    what = f"node {node['name']!r} ({node['op']})" if node else "the model"
    return f"TensorRT {trt.__version__} cannot parse {what}: {error.desc().rstrip('.? ')}."


def _read_layer(definition: Any, index: int) -> Layer:
    handle = definition.get_layer(index)
    inputs = [handle.get_input(i) for i in range(handle.num_inputs)]
    outputs = [handle.get_output(i) for i in range(handle.num_outputs)]
    return Layer(handle, handle.type.name, [t for t in inputs if t is not None], outputs)


def _assign_nodes(layers: list[Layer], inputs: list[Any], nodes: list[dict[str, Any]]) -> None:
    """Find the ONNX node of each layer, and whether the layer handles the input's values.

    The parser names one layer after the node. The others lead to that one, or to the node's
    outputs.
    """
    data = {tensor.name for tensor in inputs}
    for layer in layers:
        layer.works = layer.kind != "SHAPE" and any(t.name in data for t in layer.inputs)
        if layer.works:
            data.update(tensor.name for tensor in layer.outputs)
    names = {node["name"] for node in nodes}
    writer = {tensor: node["name"] for node in nodes for tensor in node["outputs"]}
    reader: dict[str, str | None] = {}
    for layer in reversed(layers):
        name, outputs = layer.handle.name, [tensor.name for tensor in layer.outputs]
        layer.node = next((writer[t] for t in outputs if t in writer), None)
        # The second slice of `Split` may be called `Split_1`, and so may another node.
        if layer.works and name in names and not (layer.node and name.startswith(layer.node)):
            layer.node = name
        layer.node = layer.node or next((reader[t] for t in outputs if t in reader), None)
        reader.update((tensor.name, layer.node) for tensor in layer.inputs)


def configure(network: Network, plan: dict[str, Any], dla_core: int) -> dict[str, float]:
    """Turn a plan into requests, which the builder may overrule, and return the INT8 ranges."""
    config = network.config
    asked = {node["name"]: node["asked"].split(":") for node in plan["layers"]}
    precisions = {precision for _, precision in asked.values()}
    with_dla = asks_for_dla(plan) and network.builder.num_DLA_cores > 0
    ranges = _set_ranges(network, plan) if "int8" in precisions else {}
    if precisions != {"fp32"}:
        network.allow("FP16")
    if ranges:
        network.allow("INT8")
    if with_dla:
        network.use_dla(dla_core, plan["options"]["dla_sram_kib"])
    if with_dla or not plan["automatic"]:
        network.allow("PREFER_PRECISION_CONSTRAINTS")
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    for layer in network.layers:
        if not plan["automatic"] and layer.node is not None:
            device, precision = asked[layer.node]
            _request_precision(layer, precision, ranges)
            # A constant is never the DLA's, yet is folded into its reader there if left alone.
            if with_dla and (layer.works or device == "gpu"):
                config.set_device_type(layer.handle, getattr(trt.DeviceType, device.upper()))
    if any(layer.kind in ("NMS", "NON_ZERO") for layer in network.layers):
        _add_profile(network)
    _set_options(network, plan["options"])  # last, since it changes the types of the I/O
    return ranges


def _add_profile(network: Network) -> None:
    """Give the fixed inputs a profile. TensorRT 8.5 needs one if a shape depends on the data."""
    profile = network.builder.create_optimization_profile()
    for tensor in network.inputs:
        profile.set_shape(tensor.name, tensor.shape, tensor.shape, tensor.shape)
    network.config.add_optimization_profile(profile)


def _set_options(network: Network, options: dict[str, Any]) -> None:
    config, definition = network.config, network.definition
    if (sources := options["tactic_sources"]) is not None:
        bits = {1 << int(getattr(trt.TacticSource, source.upper())) for source in sources}
        config.set_tactic_sources(sum(bits))
    if (workspace_mib := options["workspace_mib"]) is not None:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_mib << 20)
    if options["optimization_level"] is not None:
        config.builder_optimization_level = options["optimization_level"]
    if options["sparse_weights"]:
        network.allow("SPARSE_WEIGHTS")
    outputs = [definition.get_output(i) for i in range(definition.num_outputs)]
    ports = {port["tensor"]: port for port in options["io"]}
    for tensor in network.inputs + outputs:
        if port := ports.get(tensor.name):
            tensor.dtype = {"fp16": trt.float16, "int8": trt.int8}[port["type"]]
            tensor.allowed_formats = 1 << int(getattr(trt.TensorFormat, port["format"].upper()))


def asks_for_dla(plan: dict[str, Any]) -> bool:
    return any(node["asked"].startswith("dla:") for node in plan["layers"])


def _request_precision(layer: Layer, precision: str, ranges: dict[str, float]) -> None:
    """Ask for a layer's precision. INT8 becomes FP16 if any of its tensors has no range."""
    # Indices, masks and casts have the types that the model gives them.
    typed = layer.inputs[:1] + layer.outputs
    if not layer.works or layer.kind in ("CAST", "IDENTITY") or not all(map(_is_float, typed)):
        return
    tensors = filter(_is_float, layer.inputs + layer.outputs)
    if precision == "int8" and not all(tensor.name in ranges for tensor in tensors):
        precision = "fp16"
    layer.handle.precision = {"fp32": trt.float32, "fp16": trt.float16, "int8": trt.int8}[precision]


def _is_float(tensor: Any) -> bool:
    return tensor.dtype.name in ("FLOAT", "HALF")


def _set_ranges(network: Network, plan: dict[str, Any]) -> dict[str, float]:
    """Give each tensor its calibrated range, or a bound that follows from such ranges."""
    ranges = {name: 127 * scale for name, scale in plan["scales"].items()}
    if ranges:
        of_model = {tensor for node in plan["layers"] for tensor in node["outputs"]}
        of_model.update(tensor.name for tensor in network.inputs)
        for layer in network.layers + network.layers[::-1]:
            for name, bound in _bounds(layer, ranges).items():
                if name not in of_model and 0 < bound < np.inf:
                    ranges.setdefault(name, bound)
    given = {}
    written = [tensor for layer in network.layers for tensor in layer.outputs]
    for tensor in filter(_is_float, network.inputs + written):
        limit = ranges.get(tensor.name, PLACEHOLDER_RANGE if plan["timing_only"] else None)
        if limit and tensor.set_dynamic_range(-limit, limit):
            given[tensor.name] = limit
    return given


def _bounds(layer: Layer, ranges: dict[str, float]) -> dict[str, float]:
    """Return bounds on the magnitudes in a layer's tensors that follow from the known ranges."""
    if len(layer.outputs) != 1 or not _is_float(layer.outputs[0]):
        return {}
    output, inputs = layer.outputs[0].name, [t.name for t in layer.inputs if _is_float(t)]
    known = [ranges[name] for name in inputs if name in ranges]
    operation = _operation(layer)
    if operation == "CONSTANT":
        values = weight_values(_cast(trt.IConstantLayer, layer).weights)
        # Any range holds a constant of zeros exactly.
        return {output: float(np.abs(values).max(initial=0)) or 1.0}
    if operation in ("SOFTMAX", "SIGMOID", "HARD_SIGMOID", "TANH"):
        return {output: 1.0}
    if inputs and len(known) == len(inputs):
        if operation in _SELECTIONS or operation in ("RELU", "MIN", "MAX"):
            return {output: max(known)}
        if operation in ("SUM", "SUB", "PROD"):
            return {output: float(np.prod(known) if operation == "PROD" else sum(known))}
    reversible = operation in _RESHAPES or operation in ("SUM", "SUB")
    if reversible and output in ranges and len(known) == len(inputs) - 1:
        return dict.fromkeys(inputs, ranges[output] + sum(known))
    return {}


def weight_values(weights: Any) -> Any:
    """Return a layer's weights as a flat array.

    Under NumPy 2 the bindings of TensorRT 8.6 and 10.3 give that array a stride of 0, so that it
    reads as its first value repeated. The values themselves lie one after another in memory.
    """
    values = weights if isinstance(weights, np.ndarray) else weights.numpy()
    return as_strided(values, (values.size,), (values.itemsize,), writeable=False)


def _operation(layer: Layer) -> str:
    if layer.kind == "ELEMENTWISE":
        return str(_cast(trt.IElementWiseLayer, layer).op.name)
    if layer.kind == "ACTIVATION":
        return str(_cast(trt.IActivationLayer, layer).type.name)
    return layer.kind


def _cast(layer_class: Any, layer: Layer) -> Any:
    """Return a layer as its own class. The bindings hand out every layer as an `ILayer`."""
    layer.handle.__class__ = layer_class
    return layer.handle


def build(network: Network, timings: bytes = b"") -> tuple[Any, Any]:
    """Return the serialized engine and timing cache. A cache that does not fit is dropped."""
    config = network.config
    cache = config.create_timing_cache(timings)
    if cache is None or not config.set_timing_cache(cache, False):
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
    engine = network.builder.build_serialized_network(network.definition, config)
    if engine is None:
        raise BuildError("TensorRT built no engine. Its log says why.")
    return engine, config.get_timing_cache().serialize()


def rebuild(bundle: Path, out: Path | None, dla_core: int | None) -> Path:
    """Build the engine of the bundle in this folder, and return the file that it is in."""
    check_version()
    plan = json.loads((bundle / "plan.json").read_text(encoding="utf-8"))
    model, timings = bundle / "model.onnx", bundle / "timing.cache"
    if plan.get("format") != FORMAT:
        raise BuildError("plan.json is in another format. Use the script that came with it.")
    if hashlib.sha256(model.read_bytes()).hexdigest() != plan["model_sha256"]:
        raise BuildError("model.onnx is not the model that was searched. Export the bundle again.")
    default_name = "rebuilt-timing-only.engine" if plan["timing_only"] else "rebuilt.engine"
    out = out or bundle / default_name
    if not out.parent.is_dir():
        raise BuildError(f"{out.parent} is not a folder. Make it, or give another --out.")
    for library in plan.get("plugins", ()):
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    logger = trt.Logger(trt.Logger.WARNING)
    network = Network(model, plan["layers"], logger)
    core = plan["dla_core"] if dla_core is None else dla_core
    if asks_for_dla(plan):
        if not network.builder.num_DLA_cores:
            raise BuildError("The plan uses a DLA, and there is none here. Build it on the Jetson.")
        check_core(core, network.builder.num_DLA_cores)
    if plan["timing_only"]:
        print("The INT8 ranges are placeholders: this engine's outputs are wrong.", file=sys.stderr)
    configure(network, plan, core)
    engine, _ = build(network, timings.read_bytes() if timings.exists() else b"")
    out.write_bytes(engine)
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: rebuilt.engine")
    parser.add_argument("--dla-core", type=int, metavar="N", help="default: the search's core")
    arguments = parser.parse_args()
    try:
        print(f"Wrote {rebuild(Path(__file__).parent, arguments.out, arguments.dla_core)}")
    except (BuildError, OSError, json.JSONDecodeError) as error:
        sys.exit(f"build_engine.py: {error}")


if __name__ == "__main__":
    main()
