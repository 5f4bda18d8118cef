"""Which inputs and outputs of an ONNX node can be FP16 as well as FP32."""

from collections.abc import Iterator, Mapping, Sequence

import onnx

from dlasplit_spaces.typed.source import FLOATS

_BOTH = {"tensor(float)", "tensor(float16)"}


def retypable(
    node: onnx.NodeProto, opset: int, types: Mapping[str, int]
) -> tuple[set[int], set[int]]:
    """Return the indices of the inputs, and of the outputs, that take the node's own float type.

    A plugin, an If or a Loop has none, and neither has an operator that is only defined for FP32.
    """
    has_body = any(attribute.HasField("g") for attribute in node.attribute)
    if node.domain or has_body or not onnx.defs.has(node.op_type, opset):
        return set(), set()
    schema = onnx.defs.get_schema(node.op_type, opset)
    # A Resize's other inputs are positions, which FP16 would round.
    data = node.input[:1] if node.op_type == "Resize" else node.input
    inputs = dict(_of_either_type(data, schema.inputs, types))
    outputs = {
        index
        for index, variable in _of_either_type(node.output, schema.outputs, types)
        if variable in inputs.values() or node.op_type == "Cast"
    }
    return set(inputs), outputs


def _of_either_type(
    names: Sequence[str],
    formals: Sequence[onnx.defs.OpSchema.FormalParameter],
    types: Mapping[str, int],
) -> Iterator[tuple[int, str]]:
    """Yield the index and the type variable of each float tensor that may have either type."""
    for index, name in enumerate(names):
        formal = formals[min(index, len(formals) - 1)]
        if types.get(name) in FLOATS and formal.types >= _BOTH:
            yield index, formal.type_str
