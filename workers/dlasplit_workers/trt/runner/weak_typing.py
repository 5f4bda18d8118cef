"""Asking TensorRT 8.5 to 10.x for a plan's precisions, with flags, requests and INT8 ranges."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import tensorrt as trt
from numpy.lib.stride_tricks import as_strided

if TYPE_CHECKING:
    from .build_engine import Layer, Network

NAME = "weak"
NETWORK_FLAG = "EXPLICIT_BATCH"

PLACEHOLDER_RANGE = 4.0
"""The INT8 range of a tensor without a scale, if the plan is for timing only."""

_RESHAPES = {"SHUFFLE", "IDENTITY", "CAST", "SQUEEZE", "UNSQUEEZE"}
_SELECTIONS = _RESHAPES | {"SLICE", "CONCATENATION", "GATHER", "PADDING"}


def precisions(builder: Any) -> list[str]:
    """Return the precisions in which this GPU is fast."""
    fast = {"fp16": builder.platform_has_fast_fp16, "int8": builder.platform_has_fast_int8}
    return ["fp32", *(precision for precision in fast if fast[precision])]


def allow_precisions(network: Network, asked: set[str]) -> None:
    """Let the builder use these precisions, and FP16 wherever INT8 will not do."""
    if asked != {"fp32"}:
        network.allow("FP16")
    if "int8" in asked:
        network.allow("INT8")


def request(network: Network, plan: dict[str, Any], *, with_dla: bool) -> dict[str, float]:
    """Ask for each layer's precision and for the types of the I/O. Return the INT8 ranges."""
    asked = {node["name"]: node["asked"].partition(":")[2] for node in network.nodes}
    wanted, ranges = set(asked.values()), {}
    if "typed" in plan:
        # Only the check that Q/DQ nodes fuse builds a typed model here. They ask for INT8
        # themselves, and TensorRT refuses ranges beside them.
        asked = {name: precision for name, precision in asked.items() if precision != "int8"}
    elif "int8" in wanted and not (ranges := _set_ranges(network, plan)):
        wanted = {"fp16"}
    allow_precisions(network, wanted)
    if with_dla or not plan["automatic"]:
        network.allow("PREFER_PRECISION_CONSTRAINTS")
    for layer in network.layers:
        if not plan["automatic"] and layer.node in asked:
            _request_precision(layer, asked[layer.node], ranges)
    for tensor, port in network.ports(plan):  # last, since the steps above go by these types
        tensor.dtype = {"fp16": trt.float16, "int8": trt.int8}[port["type"]]
    return ranges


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
