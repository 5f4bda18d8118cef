"""Writing a node as an older opset defines its operator.

ONNX's version converter is of little use in this direction. It has no way down for Split, Resize or
Pad, and one such node makes it refuse the whole model.
"""

from collections.abc import Callable

import numpy as np
import onnx
import onnx_ir as ir

from dlasplit_spaces.model.lowering.replacement import Replacement
from dlasplit_spaces.model.operators import (
    REDUCTIONS,
    constant_of,
    first_opset,
    fixed_shape,
    schema_of,
)

_AXES_AS_INPUT = 18
_RENAMED_GRID_MODES = 20
_OLD_GRID_MODES = {"linear": "bilinear", "cubic": "bicubic"}


def simplify(node: ir.Node, opset: int) -> Replacement | None:
    """Return the node without newer options that fixed shapes make needless, if it has any."""
    rewrite = _SIMPLIFICATIONS.get(node.op_type)
    return rewrite(node, Replacement(node, opset)) if rewrite and not node.domain else None


def convert(node: ir.Node, opset: int, older: int) -> Replacement | None:
    """Return the node as the opset `older` writes it, if its meaning there would differ."""
    new = Replacement(node, older)
    if node.op_type in REDUCTIONS - {"ReduceSum"} and older < _AXES_AS_INPUT <= opset:
        axes = constant_of(node, 1)
        given = {"axes": axes.ravel().tolist()} if axes is not None and axes.size else {}
        return new.same_operator(node.inputs[:1], ["noop_with_empty_axes"], **given)
    if node.op_type == "GridSample" and older < _RENAMED_GRID_MODES <= opset:
        mode = node.attributes.get_string("mode", "linear")
        return new.same_operator(node.inputs, mode=_OLD_GRID_MODES.get(mode, mode))
    return None


def least_opset(node: ir.Node, opset: int, lowest: int) -> int:
    """Return the oldest opset, from `lowest` on, in which `convert` can write the node."""
    if node.op_type == "Pad" and node.attributes.get_string("mode") == "wrap":
        return 19
    if node.attributes.get_string("reduction") in ("max", "min"):
        return 18
    needed = _attributes_in_use(node, opset)
    for older in range(max(lowest, first_opset(node.op_type)), opset):
        if (schema := schema_of(node, older)) and needed <= schema.attributes.keys():
            return older
    return opset


def drop_rejected_defaults(node: ir.Node) -> None:
    """Delete ScatterND's reduction `none`. The parsers of JetPack 6 reject the attribute itself."""
    if node.op_type == "ScatterND" and node.attributes.get_string("reduction") == "none":
        del node.attributes["reduction"]


def drop_newer_attributes(node: ir.Node, opset: int, older: int) -> None:
    """Delete the attributes that `older` lacks. By `least_opset`, they make no difference."""
    newer_schema, older_schema = schema_of(node, opset), schema_of(node, older)
    if newer_schema and older_schema:
        for name in newer_schema.attributes.keys() - older_schema.attributes.keys():
            node.attributes.pop(name, None)


def _attributes_in_use(node: ir.Node, opset: int) -> set[str]:
    """Return the names of the standard attributes that change what the node does."""
    schema = schema_of(node, opset)
    defined = schema.attributes if schema else {}
    used = set()
    for name in node.attributes.keys() & defined.keys():
        given, default = node.attributes[name], defined[name].default_value
        if name == "dilations":
            has_no_effect = set(given.as_ints()) == {1}
        elif name in ("saturate", "round_mode", "noop_with_empty_axes"):
            # The first two concern 8-bit floats alone, and `convert` deals with the third.
            has_no_effect = True
        else:
            has_no_effect = default.type != onnx.AttributeProto.UNDEFINED and (
                given.value == ir.serde.deserialize_attribute(default).value
            )
        if not has_no_effect:
            used.add(name)
    return used


def _split(node: ir.Node, new: Replacement) -> Replacement | None:
    """Spell out the sizes. The 8.x parsers would make equal parts, and lose any remainder."""
    shapes = [shape for value in node.outputs if (shape := fixed_shape(value))]
    if "num_outputs" not in node.attributes or len(shapes) < len(node.outputs):
        return None
    sizes = [shape[node.attributes.get_int("axis", 0)] for shape in shapes]
    return new.same_operator([node.inputs[0], new.integers(sizes)], ["num_outputs"])


def _pad(node: ir.Node, new: Replacement) -> Replacement | None:
    """Give the padding of every axis, and not only of those listed."""
    pads, axes, shape = constant_of(node, 1), constant_of(node, 3), fixed_shape(node.inputs[0])
    if pads is None or axes is None or shape is None:
        return None
    every = np.zeros((2, len(shape)), np.int64)
    every[:, axes] = pads.reshape(2, -1)
    return new.same_operator([node.inputs[0], new.integers(every.ravel()), node.inputs[2]])


def _resize(node: ir.Node, new: Replacement) -> Replacement | None:
    """Give the size or factor of every axis, and drop the options that change nothing here."""
    attributes, x = node.attributes, node.inputs[0]
    before, after = fixed_shape(x), fixed_shape(node.outputs[0])
    if before is None or after is None:
        return None
    ratios = np.divide(after, before)
    axes = list(attributes.get_ints("axes", range(len(before))))
    factors, sizes = np.ones(len(before), np.float32), constant_of(node, 3)
    policy = attributes.get_string("keep_aspect_ratio_policy", "stretch")
    if (given := constant_of(node, 2)) is not None and given.size:
        factors[axes] = given
    elif sizes is None:
        return None
    elif policy == "stretch":
        factors[:] = ratios
    else:
        pick = np.min if policy == "not_larger" else np.max
        factors[axes] = pick(sizes / np.take(before, axes))
    # Where the result's size is rounded, the factors and the sizes sample other points.
    is_exact = np.allclose(factors, ratios, rtol=1e-6, atol=0)
    is_cubic = attributes.get_string("mode") == "cubic"
    is_symmetric = attributes.get_string("coordinate_transformation_mode") == "half_pixel_symmetric"
    needless = {
        "axes": "axes" in attributes,
        "keep_aspect_ratio_policy": policy != "stretch" and is_exact,
        "antialias": attributes.get_int("antialias") and min(factors) >= 1 and not is_cubic,
        "coordinate_transformation_mode": is_symmetric and is_exact,
    }
    if not (dropped := [name for name in needless if needless[name]]):
        return None
    if policy != "stretch" and not is_exact:
        return None
    if sizes is not None and sizes.size:
        return new.same_operator([x, None, None, new.integers(after)], dropped)
    return new.same_operator([x, None, new.constant(factors)], dropped)


def _sum(node: ir.Node, new: Replacement) -> Replacement | None:
    """Leave out an empty list of axes. It means all of them, and the 8.x parsers read none."""
    axes = constant_of(node, 1)
    if axes is None or axes.size or node.attributes.get_int("noop_with_empty_axes"):
        return None
    return new.same_operator(node.inputs[:1])


_SIMPLIFICATIONS: dict[str, Callable[[ir.Node, Replacement], Replacement | None]] = {
    "Pad": _pad,
    "ReduceSum": _sum,
    "Resize": _resize,
    "Split": _split,
}
