#!/usr/bin/env python3
"""Build the TensorRT engine that plan.json describes, from the ONNX model beside it.

    python3 build_engine.py [--out FILE] [--dla-core N] [--loadable]

It needs TensorRT 8.5 or later and NumPy. dlasplit builds every trial with this very code.
"""

from __future__ import annotations

import argparse
import ctypes
import hashlib
import importlib
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorrt as trt

FORMATS = (1, 2)
"""The formats of plan.json. Format 2 may have a typed model, and ends."""

WEIGHTS_FILE = "weights.bin"
"""The name under which a trial's typed model refers to its weights."""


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
    """Raise `BuildError` unless these bindings have the API that came with TensorRT 8.5."""
    if not hasattr(trt, "TensorIOMode"):
        raise BuildError(
            f"TensorRT {trt.__version__} is not supported: it takes 8.5 or later. "
            "Use JetPack 5.1 or later, or `pip install -U tensorrt` on a desktop."
        )


def typing_module() -> Any:
    """Return the module, beside this file, that gives these bindings a plan's precisions."""
    name = "weak_typing" if hasattr(trt.BuilderFlag, "FP16") else "strong_typing"
    return importlib.import_module(f"{__package__}.{name}" if __package__ else name)


def check_core(core: int, cores: int) -> None:
    """Raise `BuildError` unless a board with so many DLA cores has this one."""
    if not 0 <= core < cores:
        advice = f"Give --dla-core 0 to {cores - 1}." if cores > 1 else "Leave --dla-core out."
        raise BuildError(f"There is no DLA core {core}: this board has {cores}. {advice}")


class Network:
    """A parsed model with its builder. `nodes` describes the model's nodes, as plan.json does."""

    def __init__(
        self,
        model: Path,
        nodes: list[dict[str, Any]],
        logger: Any,
        weights: Path | None = None,
        *,
        adjust_for_dla: bool = False,
    ) -> None:
        trt.init_libnvinfer_plugins(logger, "")
        self.nodes = nodes
        self.builder = trt.Builder(logger)
        self.config = self.builder.create_builder_config()
        flag = getattr(trt.NetworkDefinitionCreationFlag, typing_module().NETWORK_FLAG)
        self.definition = self.builder.create_network(1 << int(flag))
        self._parser = trt.OnnxParser(self.definition, logger)  # it owns the weights
        if adjust_for_dla:
            self._parser.set_flag(trt.OnnxParserFlag.ADJUST_FOR_DLA)
        with _beside_its_weights(model, weights) as path:
            if not self._parser.parse_from_file(str(path)):
                raise ParseError(_parse_error(self._parser, nodes))
        self.inputs = [self.definition.get_input(i) for i in range(self.definition.num_inputs)]
        self.layers = [_read_layer(self.definition, i) for i in range(self.definition.num_layers)]
        _assign_nodes(self.layers, self.inputs, nodes)

    def ports(self, plan: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
        """Return each input and output that has a type and a format of its own, with these."""
        outputs = [self.definition.get_output(i) for i in range(self.definition.num_outputs)]
        ports = {port["tensor"]: port for port in plan["options"]["io"]}
        return [(end, ports[end.name]) for end in self.inputs + outputs if end.name in ports]

    def allow(self, *flags: str) -> None:
        """Set the builder flags with these names."""
        for flag in flags:
            self.config.set_flag(getattr(trt.BuilderFlag, flag))

    def use_dla(self, core: int, sram_kib: int = 1024, *, is_alone: bool = False) -> None:
        """Make the DLA the default device, with the GPU as its fallback unless `is_alone`."""
        # Even an all-DLA network needs the fallback for its reformats, unless it has none.
        self.allow("DIRECT_IO" if is_alone else "GPU_FALLBACK")
        self.config.DLA_core = core
        self.config.default_device_type = trt.DeviceType.DLA
        # The default, which is 1 MiB in most releases, is not the same in all.
        self.config.set_memory_pool_limit(trt.MemoryPoolType.DLA_MANAGED_SRAM, sram_kib << 10)


@contextmanager
def _beside_its_weights(model: Path, weights: Path | None) -> Iterator[Path]:
    """Yield a path of the model from which the parser finds any weights under their own name."""
    if weights is None:
        yield model
        return
    with tempfile.TemporaryDirectory(prefix="dlasplit-") as folder:
        shutil.copyfile(weights, Path(folder, WEIGHTS_FILE))
        yield shutil.copyfile(model, Path(folder, "model.onnx"))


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


def parse(model: Path, plan: dict[str, Any], logger: Any, weights: Path | None = None) -> Network:
    """Parse the model that a plan is built from: its typed model, if it has one."""
    nodes = plan["typed"]["nodes"] if "typed" in plan else plan["layers"]
    is_adjusted = asks_for_dla(plan) and plan["options"].get("adjust_for_dla", False)
    return Network(model, nodes, logger, weights, adjust_for_dla=is_adjusted)


def configure(network: Network, plan: dict[str, Any], dla_core: int) -> dict[str, float]:
    """Turn a plan into requests, which the builder may overrule, and return the INT8 ranges."""
    with_dla = asks_for_dla(plan) and network.builder.num_DLA_cores > 0
    if with_dla:
        options = plan["options"]
        network.use_dla(dla_core, options["dla_sram_kib"], is_alone=options.get("dla_only", False))
        if not plan["automatic"]:
            _request_devices(network)
    ranges: dict[str, float] = typing_module().request(network, plan, with_dla=with_dla)
    if any(layer.kind in ("NMS", "NON_ZERO") for layer in network.layers):
        _add_profile(network)
    _set_options(network, plan)
    return ranges


def _request_devices(network: Network) -> None:
    devices = {node["name"]: node["asked"].partition(":")[0] for node in network.nodes}
    for layer in network.layers:
        # Constants and Q/DQ layers are never the DLA's, yet are folded into its layers if left
        # alone.
        is_folded = not layer.works or layer.kind in ("QUANTIZE", "DEQUANTIZE")
        if layer.node is not None and (devices[layer.node] == "gpu" or not is_folded):
            device = getattr(trt.DeviceType, devices[layer.node].upper())
            network.config.set_device_type(layer.handle, device)


def _add_profile(network: Network) -> None:
    """Give the fixed inputs a profile. TensorRT 8.5 needs one if a shape depends on the data."""
    profile = network.builder.create_optimization_profile()
    for tensor in network.inputs:
        profile.set_shape(tensor.name, tensor.shape, tensor.shape, tensor.shape)
    network.config.add_optimization_profile(profile)


def _set_options(network: Network, plan: dict[str, Any]) -> None:
    config, options = network.config, plan["options"]
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    if (sources := options["tactic_sources"]) is not None:
        known = trt.TacticSource.__members__  # TensorRT 11 has no cuBLAS or cuDNN
        wanted = {source.upper() for source in sources}
        config.set_tactic_sources(sum(1 << int(known[name]) for name in wanted & known.keys()))
    if (workspace_mib := options["workspace_mib"]) is not None:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_mib << 20)
    if options["optimization_level"] is not None:
        config.builder_optimization_level = options["optimization_level"]
    if options["sparse_weights"]:
        network.allow("SPARSE_WEIGHTS")
    for tensor, port in network.ports(plan):
        tensor.allowed_formats = 1 << int(getattr(trt.TensorFormat, port["format"].upper()))


def asks_for_dla(plan: dict[str, Any]) -> bool:
    return any(node["asked"].startswith("dla:") for node in plan["layers"])


def build(network: Network, timings: bytes = b"", *, is_loadable: bool = False) -> tuple[Any, Any]:
    """Return the serialized engine or loadable, and the timing cache. An unfit cache is dropped."""
    config = network.config
    if is_loadable:
        config.engine_capability = trt.EngineCapability.DLA_STANDALONE
    cache = config.create_timing_cache(timings)
    if cache is None or not config.set_timing_cache(cache, False):
        cache = config.create_timing_cache(b"")
        config.set_timing_cache(cache, False)
    engine = network.builder.build_serialized_network(network.definition, config)
    if engine is None:
        raise BuildError("TensorRT built no engine. Its log says why.")
    return engine, config.get_timing_cache().serialize()


def _model_of(bundle: Path, plan: dict[str, Any]) -> Path:
    """Return the bundle's ONNX file to build, once it is known to be sound and to suit."""
    if ("typed" in plan) != (typing_module().NAME == "strong"):
        made_for = "11 or later" if "typed" in plan else "8.5 to 10.x"
        raise BuildError(
            f"This bundle is for TensorRT {made_for}, and {trt.__version__} takes precisions in "
            "another way. Carry its plan over with `dlasplit search MODEL --start-from BUNDLE`."
        )
    described = plan.get("typed", plan)
    model: Path = bundle / described.get("model", "model.onnx")
    if hashlib.sha256(model.read_bytes()).hexdigest() != described["model_sha256"]:
        raise BuildError(
            f"{model.name} is not the model that was searched. Export the bundle again."
        )
    return model


def rebuild(
    bundle: Path, out: Path | None, dla_core: int | None, is_loadable: bool = False
) -> Path:
    """Build the engine of the bundle in this folder, and return the file that it is in."""
    check_version()
    plan = json.loads((bundle / "plan.json").read_text(encoding="utf-8"))
    if plan.get("format") not in FORMATS:
        raise BuildError("plan.json is in another format. Use the script that came with it.")
    model, timings = _model_of(bundle, plan), bundle / "timing.cache"
    default_name = "rebuilt-timing-only.engine" if plan["timing_only"] else "rebuilt.engine"
    out = out or (bundle / default_name).with_suffix(".loadable" if is_loadable else ".engine")
    if is_loadable and not plan["options"].get("dla_only"):
        raise BuildError("A loadable has no GPU layers, and this plan has. Search with --dla-only.")
    if not out.parent.is_dir():
        raise BuildError(f"{out.parent} is not a folder. Make it, or give another --out.")
    for library in plan.get("plugins", ()):
        ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    logger = trt.Logger(trt.Logger.WARNING)
    network = parse(model, plan, logger)
    core = plan["dla_core"] if dla_core is None else dla_core
    if asks_for_dla(plan):
        if not network.builder.num_DLA_cores:
            raise BuildError("The plan uses a DLA, and there is none here. Build it on the Jetson.")
        check_core(core, network.builder.num_DLA_cores)
    if plan["timing_only"]:
        print("The INT8 ranges are placeholders: this engine's outputs are wrong.", file=sys.stderr)
    configure(network, plan, core)
    engine, _ = build(
        network, timings.read_bytes() if timings.exists() else b"", is_loadable=is_loadable
    )
    out.write_bytes(engine)
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: rebuilt.engine")
    parser.add_argument("--dla-core", type=int, metavar="N", help="default: the search's core")
    parser.add_argument("--loadable", action="store_true", help="build it for cuDLA instead")
    arguments = parser.parse_args()
    try:
        out = rebuild(Path(__file__).parent, arguments.out, arguments.dla_core, arguments.loadable)
        print(f"Wrote {out}")
    except (BuildError, OSError, json.JSONDecodeError) as error:
        sys.exit(f"build_engine.py: {error}")


if __name__ == "__main__":
    main()
