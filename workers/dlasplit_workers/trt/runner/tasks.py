"""The tasks that the parent can ask of a child. Each takes and returns plain JSON values."""

from __future__ import annotations

import ctypes
import zipfile
from collections.abc import Container, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Callable

import numpy as np
import tensorrt as trt

from . import build_engine, doctor, pacing, timing
from .build_engine import BuildError, Layer, Network, ParseError
from .load_engine import Cuda, Engine, EngineError, load_plugins
from .logger import Logger
from .run_deployment import play as play_engines
from .run_deployment import run_on_noise

_LOGGER = Logger()
_COMPUTE_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


def perform(task: str, request: dict[str, Any]) -> dict[str, Any]:
    """Run a task. An expected error becomes a reply that blames the board, model or plan."""
    try:
        Cuda()  # without a GPU, TensorRT's builder may abort the process
    except EngineError as error:
        advice = "Check that this user may use it (group `video`), or give Docker --runtime nvidia."
        return {"blame": "board", "error": f"No GPU can be used: {error} {advice}"}
    try:
        load_plugins(request.pop("plugins", ()))
    except EngineError as error:
        return {"blame": "board", "error": f"{error} Give --plugin its path on the board."}
    try:
        return _TASKS[task](**request)
    except ParseError as error:
        return {"blame": "model", "error": str(error)}
    except (BuildError, EngineError) as error:
        return {"blame": "plan", "error": str(error)}
    except MemoryError:
        return {"blame": "plan", "error": "Python ran out of memory."}
    except OSError as error:
        return {"blame": "board", "error": f"{error}. Check the board's disk."}


def describe() -> dict[str, Any]:
    """Reply with TensorRT's version and what the GPU and DLA can do."""
    cuda, name, number = Cuda(), ctypes.create_string_buffer(256), ctypes.c_int()
    cuda.call("cuDeviceGetName", name, len(name), cuda.device)
    capability = []
    for attribute in _COMPUTE_CAPABILITY:
        cuda.call("cuDeviceGetAttribute", ctypes.byref(number), attribute, cuda.device)
        capability.append(number.value)
    builder = trt.Builder(_LOGGER)
    typing = build_engine.typing_module()
    return {
        "tensorrt": trt.__version__,
        "gpu": name.value.decode(errors="replace"),
        "capability": capability,
        "dla_cores": builder.num_DLA_cores,
        "precisions": typing.precisions(builder),
        "typing": typing.NAME,
    }


def probe(
    model: str,
    nodes: list[dict[str, Any]],
    dla_core: int,
    weights: str | None = None,
    adjust_for_dla: bool = False,
) -> dict[str, Any]:
    """Parse a model, and reply with its tensors' shapes and the nodes that the DLA refuses."""
    network = Network(Path(model), nodes, _LOGGER, _path(weights), adjust_for_dla=adjust_for_dla)
    refusals = _dla_refusals(network, dla_core) if network.builder.num_DLA_cores else {}
    return {"shapes": _shapes(network), "refusals": refusals}


def _shapes(network: Network) -> dict[str, list[int] | None]:
    """Give -1 for a size that is known only at run time, and `None` for a shape that is invalid."""
    shapes: dict[str, list[int] | None] = {}
    for tensor in (tensor for layer in network.layers for tensor in layer.outputs):
        try:
            shapes[tensor.name] = list(tensor.shape)
        except ValueError:  # its length is -1
            shapes[tensor.name] = None
    return shapes


def _dla_refusals(network: Network, dla_core: int) -> dict[str, str]:
    """Ask about each node, and keep TensorRT's reason for a refusal if it gives one."""
    build_engine.typing_module().allow_precisions(network, {"fp16", "int8"})
    network.use_dla(dla_core)
    refusals = {}
    for node, layers in _main_layers(network).items():
        for layer in layers:
            _LOGGER.warnings.clear()
            if not network.config.can_run_on_DLA(layer.handle):
                warning = _LOGGER.warnings[0] if _LOGGER.warnings else ""
                refusals[node] = warning.replace(f"{layer.handle.name}: ", "", 1)
                break
    return refusals


def build(
    model: str,
    plan: dict[str, Any],
    engine: str,
    timing_cache: str,
    exposed: Sequence[str] = (),
    weights: str | None = None,
    is_loadable: bool = False,
) -> dict[str, Any]:
    """Write the engine and update the cache. The reply names the node of each main layer.

    The tensors in `exposed` become further outputs.
    """
    network = build_engine.parse(Path(model), plan, _LOGGER, _path(weights))
    for tensor in (tensor for layer in network.layers for tensor in layer.outputs):
        if tensor.name in exposed:
            network.definition.mark_output(tensor)
    if build_engine.asks_for_dla(plan) and not network.builder.num_DLA_cores:
        print("[dlasplit] [W] There is no DLA here: every layer goes to the GPU.", flush=True)
    ranges = build_engine.configure(network, plan, plan["dla_core"])
    owners = {
        layer.handle.name: node for node, own in _main_layers(network).items() for layer in own
    }
    cache = Path(timing_cache)
    built, timings = build_engine.build(
        network, cache.read_bytes() if cache.exists() else b"", is_loadable=is_loadable
    )
    Path(engine).write_bytes(built)
    cache.write_bytes(timings)
    return {"owners": owners, "ranges": ranges}


def run(
    profile: bool, samples: str | None, outputs: str, ports: list[str], **engine: Any
) -> dict[str, Any]:
    """Time an engine, list its layers, and store its outputs for any samples."""
    with _load_engine(**engine) as loaded:
        if samples:
            _write_outputs(loaded, samples, outputs, loaded.outputs)
        return {**_time_and_inspect(loaded, profile), **timing.packing_times(loaded, ports)}


def infer(samples: str, outputs: str, names: list[str], **engine: Any) -> dict[str, Any]:
    """Store an engine's outputs with these names for the samples, and time nothing."""
    with _load_engine(**engine) as loaded:
        _write_outputs(loaded, samples, outputs, names)
    return {}


def loop(
    ready: str, start_link: str, spans: list[list[float]], fps: float | None = None, **engine: Any
) -> dict[str, Any]:
    """Run an engine during each span, whose ends are in seconds after the common start."""
    with _load_engine(**engine) as loaded:
        run_on_noise(loaded)
        if (start := pacing.wait_for_start(Path(ready), Path(start_link))) is None:
            return {"spans": []}
        times = [(start + begin, start + end) for begin, end in spans]
        return {"spans": [pacing.run_frames(loaded, begin, end, fps) for begin, end in times]}


def play(
    ready: str, start_link: str, engines: list[dict[str, Any]], seconds: float
) -> dict[str, Any]:
    """Load the engines that one process of a deployment has, and run them from the common start."""
    with ExitStack() as stack:
        loaded = []
        for entry in engines:
            count, fps = entry.pop("copies"), entry.pop("fps")
            copies = [stack.enter_context(_load_engine(**entry)) for _ in range(count)]
            for copy in copies:
                run_on_noise(copy)
            loaded.append((copies, fps))
        if (start := pacing.wait_for_start(Path(ready), Path(start_link))) is None:
            return {"engines": []}
        return {"engines": play_engines(loaded, start, seconds)}


def inspect_engine(engine: str) -> dict[str, Any]:
    """List the layers of a user's own engine, and time it if its shapes are fixed."""
    with _load_engine(engine) as loaded:
        if any(-1 in tensor.shape for tensor in loaded.inputs.values()):
            return {"timing": None, "profile": [], "layers": _layers(loaded)}
        return _time_and_inspect(loaded, profile=True)


def _path(name: str | None) -> Path | None:
    return Path(name) if name else None


def _load_engine(engine: str, dla_core: int = 0, scales: dict[str, float] | None = None) -> Engine:
    return Engine(engine, dla_core, scales=scales or {}, plugins=(), logger=_LOGGER)


def _time_and_inspect(engine: Engine, profile: bool) -> dict[str, Any]:
    run_on_noise(engine)
    latency = timing.latency(engine)
    rows = timing.profile(engine) if profile else []
    return {"timing": latency, "profile": rows, "layers": _layers(engine)}


def _layers(engine: Engine) -> str:
    inspector = engine.engine.create_engine_inspector()
    return str(inspector.get_engine_information(trt.LayerInformationFormat.JSON))


def _write_outputs(engine: Engine, samples: str, outputs: str, names: Container[str]) -> None:
    """Run one batch of the samples at a time, and add the named outputs under `NUMBER/NAME`."""
    with np.load(samples) as given, zipfile.ZipFile(outputs, "a") as archive:
        keys = [key.partition("/") for key in given]
        pixels = {name: given[f"pixels/{name}"] for first, _, name in keys if first == "pixels"}
        for number in range(len({first for first, _, _ in keys} - {"pixels"})):
            batch = {name: given[f"{number}/{name}"] for name in engine.inputs}
            batch.update({name: batch[name] * how[0] + how[1] for name, how in pixels.items()})
            for name, array in engine.infer(batch).items():
                if name in names:
                    with archive.open(f"{number}/{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, array)


def _main_layers(network: Network) -> dict[str, list[Layer]]:
    """Return the layers that decide where each node runs: not its constants or added reshapes."""
    layers: dict[str, list[Layer]] = {}
    for layer in network.layers:
        if layer.works and layer.node is not None:
            layers.setdefault(layer.node, []).append(layer)
    return {
        node: [layer for layer in own if layer.kind != "SHUFFLE"] or own
        for node, own in layers.items()
    }


_TASKS: dict[str, Callable[..., dict[str, Any]]] = {
    "describe": describe,
    "probe": probe,
    "build": build,
    "run": run,
    "infer": infer,
    "loop": loop,
    "play": play,
    "inspect-engine": inspect_engine,
    "ask-dla": doctor.ask_dla,
    "try-formats": doctor.try_formats,
}
