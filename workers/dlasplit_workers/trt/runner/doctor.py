"""The tasks that only `doctor --deep` needs."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt

from .build_engine import Network, ParseError, typing_module
from .load_engine import Engine
from .logger import Logger

_LOGGER = Logger()  # TensorRT keeps the first that it is given for as long as the process lives


def ask_dla(cases: list[dict[str, Any]], answers: str) -> dict[str, Any]:
    """Ask `can_run_on_DLA` about many small models, adding a line of JSON to `answers` for each.

    The lines are written one by one so that a case which crashes the parser loses no others.
    """
    # TensorRT takes seconds to load its kernels, and unloads them when the last builder goes.
    builder = trt.Builder(_LOGGER)
    with Path(answers).open("a", buffering=1) as lines:
        for case in cases:
            lines.write(json.dumps(_ask_about_model(**case)) + "\n")
    return {"dla_cores": builder.num_DLA_cores}


def _ask_about_model(model: str, nodes: list[dict[str, Any]], precision: str) -> dict[str, Any]:
    """Return, for each layer that computes, whether the DLA takes it and TensorRT's warnings."""
    try:
        network = Network(
            Path(model), nodes, _LOGGER, adjust_for_dla=typing_module().NAME == "strong"
        )
    except ParseError as error:
        return {"error": str(error)}
    has_dla = network.builder.num_DLA_cores > 0
    typing_module().allow_precisions(network, {precision})
    if has_dla:
        network.use_dla(0)
    layers = []
    for layer in network.layers:
        if layer.works:
            _LOGGER.warnings.clear()
            accepted = has_dla and bool(network.config.can_run_on_DLA(layer.handle))
            layers.append([layer.node, layer.kind, accepted, list(_LOGGER.warnings)])
    return {"layers": layers}


def try_formats(
    engine: str, dla_core: int, scales: dict[str, float], samples: str, outputs: str
) -> dict[str, Any]:
    """Run an engine once, and report how TensorRT says that each input and output is laid out."""
    with Engine(engine, dla_core, scales=scales, logger=_LOGGER) as loaded:
        tensors = {
            name: {
                "type": tensor.dtype.name,
                "format": loaded.engine.get_tensor_format(name).name,
                "strides": list(loaded.context.get_tensor_strides(name)),
                "vector_axis": loaded.engine.get_tensor_vectorized_dim(name),
                "vector_width": loaded.engine.get_tensor_components_per_element(name),
                "bytes": tensor.blank().nbytes,
            }
            for name, tensor in {**loaded.inputs, **loaded.outputs}.items()
        }
        with np.load(samples) as given:
            batch = loaded.infer({name: given[f"0/{name}"] for name in loaded.inputs})
        np.savez(outputs, **{f"0/{name}": array for name, array in batch.items()})
        inspector = loaded.engine.create_engine_inspector()
        layers = str(inspector.get_engine_information(trt.LayerInformationFormat.JSON))
        del inspector  # it must go before its engine
    return {"tensors": tensors, "layers": layers}
