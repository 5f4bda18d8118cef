"""Writing an operator that a parser lacks as several operators that it has.

ONNX defines many operators as functions of others, and those bodies are used wherever they serve.
Its two normalizations take the variance as `mean(x * x) - mean(x) ** 2`, which loses every digit in
FP16. Here they subtract the mean first, which is also the pattern that TensorRT fuses.

Each decomposition adds nodes to a `Replacement`, and returns whether it could handle the node.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from dlasplit_spaces.model.lowering.replacement import Replacement
from dlasplit_spaces.model.operators import constant_of, fixed_shape, input_of, schema_of

_AXES_AS_INPUT = 18
_SCALE_PER_CHANNEL = 21
_INT32_MAX = 2**31 - 1


def decompose(node: ir.Node, opset: int) -> Replacement | None:
    """Return other operators that compute what the node does, or `None` if none are known."""
    new = Replacement(node, opset)
    return new if _DECOMPOSITIONS.get(node.op_type, _function_body)(node, new) else None


def _layer_normalization(node: ir.Node, new: Replacement) -> bool:
    x, scale, bias = (input_of(node, index) for index in range(3))
    axis = node.attributes.get_int("axis", -1)
    if x is None or (axis >= 0 and x.shape is None):
        return False
    if any(value.uses() or value.is_graph_output() for value in node.outputs[1:]):
        return _function_body(node, new)
    first = axis if axis < 0 else axis - len(x.shape or ())
    y = new.op("Mul", _standardize(new, x, range(first, 0)), scale)
    if bias is not None:
        new.op("Add", y, bias)
    return True


def _group_normalization(node: ir.Node, new: Replacement) -> bool:
    x, scale, bias = node.inputs
    if not (shape := fixed_shape(x)):
        return False
    groups = node.attributes.get_int("num_groups", 1)
    grouped = new.op("Reshape", x, new.integers([shape[0], groups, -1]))
    y = _standardize(new, grouped, [-1])
    if new.opset >= _SCALE_PER_CHANNEL:
        y = new.op("Reshape", y, new.integers(shape))
        column = new.integers([1, -1] + [1] * (len(shape) - 2))
    else:
        column = new.integers([1, -1, 1])
    y = new.op("Mul", y, new.op("Reshape", scale, column))
    y = new.op("Add", y, new.op("Reshape", bias, column))
    if new.opset < _SCALE_PER_CHANNEL:
        new.op("Reshape", y, new.integers(shape))
    return True


def _standardize(new: Replacement, x: ir.Value, axes: Sequence[int]) -> ir.Value:
    """Subtract the mean over some axes, and divide by the standard deviation."""

    def mean(value: ir.Value) -> ir.Value:
        if new.opset < _AXES_AS_INPUT:
            return new.op("ReduceMean", value, axes=list(axes))
        return new.op("ReduceMean", value, new.integers(axes))

    centred = new.op("Sub", x, mean(x))
    variance = mean(new.op("Pow", centred, new.floats(2)))
    epsilon = new.floats(new.old.attributes.get_float("epsilon", 1e-5))
    return new.op("Div", centred, new.op("Sqrt", new.op("Add", variance, epsilon)))


def _is_infinite(node: ir.Node, new: Replacement) -> bool:
    x = node.inputs[0]
    positive, negative = (
        node.attributes.get_int(f"detect_{s}", 1) for s in ("positive", "negative")
    )
    if positive and negative:
        x = new.op("Abs", x)
    new.op("Equal", x, new.floats(math.inf if positive else -math.inf))
    return bool(positive or negative)


def _wrapping_pad(node: ir.Node, new: Replacement) -> bool:
    """Join each axis with slices of its own two ends."""
    x, pads, shape = node.inputs[0], constant_of(node, 1), fixed_shape(node.inputs[0])
    if x is None or pads is None or shape is None or input_of(node, 3) is not None:
        return False
    for axis, (size, before, after) in enumerate(zip(shape, *pads.reshape(2, -1), strict=True)):
        if not (0 <= before <= size and 0 <= after <= size):
            return False
        parts = [_slice(new, x, axis, size - before, size)] if before else []
        parts += [x, _slice(new, x, axis, 0, after)] if after else [x]
        if len(parts) > 1:
            x = new.op("Concat", *parts, axis=axis)
    return bool(new.nodes)


def _affine_grid(node: ir.Node, new: Replacement) -> bool:
    """Multiply the constant grid of points by each matrix. ONNX Runtime rejects ONNX's body."""
    if (size := constant_of(node, 1)) is None:
        return False
    batch, sides = size[0], size[2:]
    ends = np.ones(len(sides)) if node.attributes.get_int("align_corners") else 1 - 1 / sides
    axes = (np.linspace(-end, end, side) for end, side in zip(ends, sides, strict=True))
    coordinates = np.meshgrid(*axes, indexing="ij")[::-1]
    points = np.stack([*coordinates, np.ones(sides)], axis=-1).reshape(1, -1, len(sides) + 1)
    matrices = new.op("Transpose", node.inputs[0], perm=[0, 2, 1])
    moved = new.op("MatMul", new.floats(points), matrices)
    new.op("Reshape", moved, new.integers([batch, *sides, len(sides)]))
    return True


def _partial_shape(node: ir.Node, new: Replacement) -> bool:
    start, end = node.attributes.get_int("start", 0), node.attributes.get_int("end", _INT32_MAX)
    _slice(new, new.op("Shape", node.inputs[0]), 0, start, end)
    return True


def _slice(new: Replacement, x: ir.Value, axis: int, start: int, end: int) -> ir.Value:
    return new.op("Slice", x, new.integers([start]), new.integers([end]), new.integers([axis]))


def _function_body(node: ir.Node, new: Replacement) -> bool:
    """Copy the nodes by which ONNX defines the operator."""
    schema = schema_of(node, new.opset)
    if schema is None or (proto := _function_of(node, new.opset)) is None:
        return False
    attributes = {
        name: ir.serde.deserialize_attribute(defined.default_value)
        for name, defined in schema.attributes.items()
        if defined.default_value.type
    } | dict(node.attributes)
    # A body computes only those of the optional outputs that the node asks for.
    wanted = {old: name for old, name in zip(node.outputs, proto.output, strict=False) if old.name}
    proto.output[:] = wanted.values()
    function = ir.serde.deserialize_function(proto)
    values = {formal: input_of(node, index) for index, formal in enumerate(function.inputs)}
    for inner in ir.traversal.RecursiveGraphIterator(function):
        for index, value in enumerate(inner.inputs):
            if value in values:
                inner.replace_input_with(index, values[value])
        for name, attribute in list(inner.attributes.items()):
            if attribute.ref_attr_name in attributes:
                given = attributes[attribute.ref_attr_name]
                inner.attributes[name] = ir.Attr(name, given.type, given.value)
            elif attribute.is_ref():
                del inner.attributes[name]
    outputs, body = list(function.outputs), list(function)
    function.outputs.clear()
    function.remove(body)
    for inner in body:
        new.add(inner)
    new.results = dict(zip(wanted, outputs, strict=True))
    return True


def _function_of(node: ir.Node, opset: int) -> onnx.FunctionProto | None:
    """Return the newest body that suits the opset. Some depend on the node and its input types."""
    schema: Any = schema_of(node, opset)  # ONNX's type stubs lack these members
    fixed = [version for version in schema.function_opset_versions if version <= opset]
    dependent = [v for v in schema.context_dependent_function_opset_versions if v <= opset]
    if fixed:
        body = schema.get_function_with_opset_version(max(fixed))
    elif dependent:
        types = [
            b"" if value is None else ir.serde.serialize_value(value).type.SerializeToString()
            for value in node.inputs
        ]
        serialized = ir.serde.serialize_node(node).SerializeToString()
        body = schema.get_context_dependent_function_with_opset_version(
            max(dependent), serialized, types
        )
    else:
        return None
    return onnx.FunctionProto.FromString(body) if body else None


_DECOMPOSITIONS: dict[str, Callable[[ir.Node, Replacement], bool]] = {
    "AffineGrid": _affine_grid,
    "GroupNormalization": _group_normalization,
    "IsInf": _is_infinite,
    "LayerNormalization": _layer_normalization,
    "Pad": _wrapping_pad,
    "Shape": _partial_shape,
}
