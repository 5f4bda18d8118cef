"""Helpers that inspect an ONNX node and its operator, for several steps of preparation."""

import functools
from typing import Any

import onnx
import onnx_ir as ir
from numpy.typing import NDArray

Shape = tuple[int, ...]

REDUCTIONS = frozenset(
    {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean"}
    | {"ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"}
)


def schema_of(node: ir.Node, opset: int) -> onnx.defs.OpSchema | None:
    """Return the definition of the node's operator in that opset of its domain, if it has one."""
    try:
        return onnx.defs.get_schema(node.op_type, opset, node.domain)
    except onnx.defs.SchemaError:
        return None


def is_standard(node: ir.Node) -> bool:
    """Tell ONNX's own operators from plugins, which some exporters also put in ONNX's domain."""
    return not node.domain and node.op_type in _first_opsets()


def first_opset(op: str) -> int:
    """Return the opset that introduced a standard operator."""
    return _first_opsets()[op]


@functools.cache
def _first_opsets() -> dict[str, int]:
    schemas = sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: -s.since_version)
    return {schema.name: schema.since_version for schema in schemas if not schema.domain}


def input_of(node: ir.Node, index: int) -> ir.Value | None:
    """Return an input, or `None` for an optional one that is left out."""
    return node.inputs[index] if index < len(node.inputs) else None


def is_constant(node: ir.Node, index: int) -> bool:
    """Return whether an input is known at build time. An omitted input counts as known."""
    value = input_of(node, index)
    return value is None or value.const_value is not None


def constant_of(node: ir.Node, index: int) -> NDArray[Any] | None:
    """Return the contents of an input that is a constant."""
    value = input_of(node, index)
    return None if value is None or value.const_value is None else value.const_value.numpy()


def fixed_shape(value: ir.Value | None) -> Shape | None:
    """Return a value's shape if all of its sizes are known."""
    if value is None or value.shape is None or not value.shape.is_static():
        return None
    return value.shape.numpy()
