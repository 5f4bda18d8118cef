"""Removing nodes that pass their input on unchanged.

Exporters leave many of them, such as a Pad of zeros for "same" padding that needs none. The DLA
refuses most, so each would cut a subgraph in two.
"""

import numpy as np
import onnx_ir as ir

from dlasplit_spaces.graph.records import ChangedNode
from dlasplit_spaces.model.modules import module_of
from dlasplit_spaces.model.operators import constant_of, fixed_shape, input_of, is_constant

_NOOP_IF_SHAPE_STAYS = frozenset(
    {"Cast", "DepthToSpace", "Expand", "Flatten", "GlobalAveragePool", "GlobalMaxPool", "Identity"}
    | {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "Reshape", "SpaceToDepth"}
    | {"Split", "Squeeze", "Tile"}
)
_NOOP_WITH_ONE_INPUT = frozenset({"Concat", "Max", "Mean", "Min", "Sum"})
_NEUTRAL_OPERANDS = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}
_OPERANDS = {"Add": (0, 1), "Mul": (0, 1), "Where": (1, 2)}
"""The inputs that a node may pass on, for the operators where that is not only the first."""


def remove_noops(graph: ir.Graph) -> list[ChangedNode]:
    """Remove the no-op nodes of a folded graph, and list them. Its outputs keep their names."""
    removed = []
    for node in graph:
        if (source := _passed_on(node)) is None:
            continue
        result = node.outputs[0]
        if result.is_graph_output():
            if source.producer() is None or source.is_graph_output():
                continue  # an output needs a tensor of its own
            source.name, result.name = result.name, source.name
        removed.append(ChangedNode(node.name or "", node.op_type, module_of(node), ()))
        result.replace_all_uses_with(source, replace_graph_outputs=True)
        graph.remove(node, safe=True)
    return removed


def _passed_on(node: ir.Node) -> ir.Value | None:
    """Return the input that is also the node's result, if there is one."""
    if node.domain or any(value.uses() or value.is_graph_output() for value in node.outputs[1:]):
        return None
    result = node.outputs[0]
    for index in _OPERANDS.get(node.op_type, (0,)):
        source = input_of(node, index)
        shape = fixed_shape(source)
        if source is None or shape is None or shape != fixed_shape(result):
            continue
        if source.dtype == result.dtype and _is_noop(node, index, shape):
            return source
    return None


def _is_noop(node: ir.Node, index: int, shape: tuple[int, ...]) -> bool:
    """Tell whether a node changes nothing, given that it keeps the shape and type of an input."""
    op, attributes = node.op_type, node.attributes
    if op in _NOOP_IF_SHAPE_STAYS:
        return True
    if op in _NOOP_WITH_ONE_INPUT:
        return len(node.inputs) == 1
    if op in _NEUTRAL_OPERANDS:
        return _is_filled(node, 1 - index, _NEUTRAL_OPERANDS[op])
    match op:
        case "Pad":
            pads = attributes.get_ints("pads")
            return _is_filled(node, 1, 0) if pads is None else not any(pads)
        case "Slice":
            steps = constant_of(node, 4)
            return is_constant(node, 4) and (steps is None or bool(np.all(steps > 0)))
        case "Transpose":
            order = attributes.get_ints("perm", range(len(shape))[::-1])
            moved = [axis for axis in order if shape[axis] > 1]
            return moved == sorted(moved)
        case "Gather":
            indices, size = constant_of(node, 1), shape[attributes.get_int("axis", 0)]
            return indices is not None and np.array_equal(indices, np.arange(size))
        case "MaxPool" | "AveragePool":
            window = (*attributes.get_ints("kernel_shape", ()), *attributes.get_ints("strides", ()))
            return set(window) == {1}
        case "Resize" | "Upsample":
            return _keeps_every_pixel(node)
        case "Where":
            return _is_filled(node, 0, index == 1)
        case "Clip":
            return not any(node.inputs[1:]) and not attributes
        case "Dropout":
            return input_of(node, 2) is None or _is_filled(node, 2, 0)
    return False


def _keeps_every_pixel(node: ir.Node) -> bool:
    """Return whether a Resize that keeps its input's shape also keeps its values.

    A factor such as 1.01 may keep the shape and still move the points that are sampled.
    """
    if node.attributes.get_string("coordinate_transformation_mode", "").startswith("tf_"):
        return False
    if node.attributes.get_string("keep_aspect_ratio_policy", "stretch") != "stretch":
        return False
    if len(node.inputs) == 1:
        return set(node.attributes.get_floats("scales", ())) == {1}
    factors = min(2, len(node.inputs) - 1)
    return input_of(node, factors) is None or _is_filled(node, factors, 1)


def _is_filled(node: ir.Node, index: int, number: float) -> bool:
    """Return whether an input is a constant whose elements all equal `number`."""
    values = constant_of(node, index)
    return values is not None and bool(np.all(values == number))
