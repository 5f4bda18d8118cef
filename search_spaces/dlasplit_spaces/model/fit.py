"""Checking that each node can take its inputs, where ONNX's shape inference does not."""

import math

import onnx_ir as ir

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.model.operators import Shape, fixed_shape, input_of


def check_reshape(node: ir.Node) -> None:
    """Raise `InputError` for a Reshape that changes the number of elements.

    ONNX's inference trusts a Reshape's target, which often has the exported size in it.
    """
    source, result = fixed_shape(input_of(node, 0)), fixed_shape(node.outputs[0])
    if node.op_type != "Reshape" or source is None or result is None:
        return
    if math.prod(source) != math.prod(result):
        raise misfit(node, f"it reshapes {source} to {result}")


def check_sizes(node: ir.Node) -> None:
    """Raise `InputError` for a node whose window or weights are for an input of another size."""
    source, weights = fixed_shape(input_of(node, 0)), fixed_shape(input_of(node, 1))
    result = fixed_shape(node.outputs[0])
    if node.domain or source is None or result is None:
        return
    if "kernel_shape" in node.attributes and min(result) < 1 <= min(source):
        raise misfit(node, f"its window is larger than its input, {source}")
    if weights and (problem := _weights_problem(node, source, weights)):
        raise misfit(node, problem)


def misfit(node: ir.Node, reason: str) -> InputError:
    """Return the error for a node that cannot take its inputs."""
    return InputError(
        f"Node {node.name!r} ({node.op_type}) cannot take its inputs: {reason}. "
        "Check the export and, if you gave --shape, the size that the model was exported for."
    )


def _weights_problem(node: ir.Node, source: Shape, weights: Shape) -> str | None:
    attributes = node.attributes
    match node.op_type:
        case "Conv":
            given, taken = source[1], weights[1] * attributes.get_int("group", 1)
        case "ConvTranspose":
            given, taken = source[1], weights[0]
        case "Gemm":
            given = source[0 if attributes.get_int("transA") else -1]
            taken = weights[-1 if attributes.get_int("transB") else 0]
        case "LayerNormalization" if weights[-1] > 1:
            given, taken = source[-1], weights[-1]
        case _:
            return None
    return None if given == taken else f"its weights are for {taken} channels, and it gets {given}"
