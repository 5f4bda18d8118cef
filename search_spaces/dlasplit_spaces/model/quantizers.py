"""Removing Q/DQ nodes, which keep layers off the DLA, while keeping their INT8 scales."""

import logging
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes import common

from dlasplit_spaces.graph.fusion import SHUFFLES
from dlasplit_spaces.graph.records import WeightScales
from dlasplit_spaces.text import count

_log = logging.getLogger("dlasplit.calibration")

_NEVER_NEGATIVE = frozenset({"Relu", "Sigmoid", "HardSigmoid", "Softmax", "Abs", "Exp"})
_SIGN_KEEPING = SHUFFLES | {
    "MaxPool",
    "AveragePool",
    "GlobalAveragePool",
    "Resize",
    "Slice",
    "Split",
}
_CLIPS = ((0, 6), (0, 1), (-1, 1))
_INT8_TYPES = (np.int8, np.uint8)


class TrainedScales(NamedTuple):
    """The INT8 scales of the tensors that had Q/DQ nodes, by name."""

    activations: dict[str, float]
    weights: dict[str, WeightScales]


def strip_quantizers(model: ir.Model) -> TrainedScales:
    """Remove a model's Q/DQ nodes, and return their scales.

    Quantized weights and biases become the floats that they stood for. A range with a zero point
    becomes the symmetric one that holds it.
    """
    graph, ranges = model.graph, dict[ir.Value, float]()
    of_weights, converted = dict[str, WeightScales](), Counter[str]()
    dequantizers = [node for node in graph if node.op_type == "DequantizeLinear"]
    for node in dequantizers:
        (result,), packed = node.outputs, node.inputs[0]
        assert packed is not None
        producer = packed.producer()
        quantizer = producer if producer and producer.op_type == "QuantizeLinear" else None
        source = quantizer.inputs[0] if quantizer else packed
        settings = _scale_and_zero_point(node, packed)
        if source is None or settings is None or node.attributes.get_int("block_size"):
            continue
        scale, zero = settings
        if source.const_value is not None:
            values = source.const_value.numpy()
            if quantizer:
                limits = np.iinfo(zero.dtype)
                values = np.clip(np.rint(values / scale) + zero, limits.min, limits.max)
            weights = ((values.astype(np.float64) - zero) * scale).astype(scale.dtype)
            name = f"{result.name}/weights"
            _replace(graph, result, _constant(graph, name, weights))
            if zero.dtype == np.int32:
                converted["biases"] += 1
            elif zero.dtype == np.int8 and not zero.any():
                axis = int(np.argmax(scale.shape)) if scale.size > 1 else None
                of_weights[name] = WeightScales(tuple(scale.ravel().tolist()), axis)
            else:
                converted["zero points"] += bool(zero.any())
        elif quantizer and scale.size == 1 and zero.dtype in _INT8_TYPES:
            limits, offset = np.iinfo(zero.dtype), zero.item()
            # Two's complement has one more step below zero, which a symmetric range lacks.
            below, above = offset - limits.min - 1, limits.max - offset
            ends = -(below + 1) * scale.item(), above * scale.item()
            converted["zero points"] += below != above
            source = _clamped(graph, source, ends, model.opset_imports[""])
            for value in source, _replace(graph, result, source):
                ranges[value] = max(ranges.get(value, 0), max(below, above) * scale.item())
    if dequantizers:
        common.RemoveUnusedNodesPass()(model)
        graph.sort()
    _log_conversions(converted["zero points"], converted["biases"])
    scales = {
        value.name: limit / 127 for value, limit in ranges.items() if value.name and limit > 0
    }
    return TrainedScales(scales, of_weights)


def _log_conversions(zero_points: int, biases: int) -> None:
    if zero_points:
        _log.info(
            "The DLA takes no zero points, so the range of %s (weights and activations) is now "
            "symmetric, with larger steps.",
            count(zero_points, "tensor"),
        )
    if biases:
        _log.info(
            "The DLA takes no INT32 biases, so those of %s are floats.", count(biases, "layer")
        )


def _scale_and_zero_point(
    node: ir.Node, packed: ir.Value
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Return the scale and the zero point, shaped to broadcast, if both are constants."""
    given = [value.const_value for value in node.inputs[1:] if value is not None]
    arrays = [tensor.numpy() for tensor in given if tensor is not None]
    if len(arrays) < len(given):
        return None
    scale = arrays[0]
    zero = (
        arrays[1]
        if arrays[1:]
        else np.zeros(scale.shape, (packed.dtype or ir.DataType.UINT8).numpy())
    )
    if zero.dtype.kind not in "iu":
        return None
    shape = [1] * len(packed.shape or ()) if scale.size > 1 else []
    if shape:
        shape[node.attributes.get_int("axis", 1)] = scale.size
    return scale.reshape(shape or scale.size), zero.reshape(shape or zero.size)


def _clamped(graph: ir.Graph, source: ir.Value, ends: tuple[float, float], opset: int) -> ir.Value:
    """Return `source` behind the ReLU or Clip that its quantized range implies, if any.

    Quantizers drop such a node when the ends of the range do its work, so it must be put back.
    """
    producer = source.producer()
    if not producer or producer.op_type in ("Clip", "Tanh") or _is_never_negative(source):
        return source
    name = f"{source.name}/clamped"
    if earlier := next((use for use in source.consumers() if use.name == name), None):
        return earlier.outputs[0]
    # The zero point is whole, so it shifts a range a little, but leaves its width exact.
    as_wide = (span for span in _CLIPS if np.isclose(np.ptp(ends), np.ptp(span), rtol=1e-5))
    clip = next((span for span in as_wide if np.allclose(ends, span, rtol=0.01, atol=0)), None)
    if clip and opset >= 11:
        bounds = (np.array(end, (source.dtype or ir.DataType.FLOAT).numpy()) for end in clip)
        limits = [_constant(graph, f"{name}/{end:g}", end) for end in bounds]
        return _append(graph, "Clip", name, source, *limits)
    return _append(graph, "Relu", name, source) if ends[0] == 0 else source


def _is_never_negative(value: ir.Value | None) -> bool:
    node = value.producer() if value is not None else None
    if not node:
        return False
    if node.op_type in ("Concat", "Add", "Mul"):
        return all(map(_is_never_negative, node.inputs))
    if node.op_type in _SIGN_KEEPING:
        return _is_never_negative(node.inputs[0])
    if node.op_type == "Clip":
        least = node.inputs[1].const_value if node.inputs[1:] and node.inputs[1] else None
        return least is not None and bool(least.numpy() >= 0)
    return node.op_type in _NEVER_NEGATIVE


def _replace(graph: ir.Graph, old: ir.Value, new: ir.Value) -> ir.Value:
    """Make the readers of `old` read `new`, and return what they now read.

    An output of the model keeps its name.
    """
    if not old.is_graph_output():
        old.replace_all_uses_with(new)
        return new
    name, old.name = old.name, f"{old.name}/replaced"
    if not new.producer() or new.is_graph_output():
        new = _append(graph, "Identity", f"{name}/Identity", new)
    new.name = name
    old.replace_all_uses_with(new, replace_graph_outputs=True)
    return new


def _append(graph: ir.Graph, op: str, name: str, *inputs: ir.Value) -> ir.Value:
    result = ir.Value(name=f"{name}_output", shape=inputs[0].shape, type=inputs[0].type)
    graph.append(ir.node(op, inputs, name=name, outputs=[result]))
    return result


def _constant(graph: ir.Graph, name: str, values: NDArray[Any]) -> ir.Value:
    tensor = ir.tensor(values, name=name)
    constant = ir.val(name, tensor.dtype, values.shape, const_value=tensor)
    graph.register_initializer(constant)
    return constant
