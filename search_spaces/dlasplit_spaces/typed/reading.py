"""Reading each node's precision from a typed model, which may be anyone's."""

import onnx_ir as ir
from onnx_ir.passes import common

from dlasplit_spaces.graph.fusion import POINTWISE
from dlasplit_spaces.plan import Precision

_CONVERSIONS = ("Cast", "QuantizeLinear", "DequantizeLinear")
_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def precisions_in(model: ir.Model) -> dict[str, Precision]:
    """Return the precision of each node, by name. A model that is all in FP32 gives none."""
    model = common.ShapeInferencePass(strict_mode=False)(model).model
    in_int8, found = set[ir.Node](), dict[str, Precision]()
    for node in model.graph:
        if node.op_type not in _CONVERSIONS:
            is_half = any(value.dtype == ir.DataType.FLOAT16 for value in node.outputs)
            found[node.name or ""] = "fp16" if is_half else "fp32"
            if _is_int8(node, in_int8):
                in_int8.add(node)
                found[node.name or ""] = "int8"
    return found if set(found.values()) - {"fp32"} else {}


def _is_int8(node: ir.Node, in_int8: set[ir.Node]) -> bool:
    """Tell whether TensorRT can fuse Q/DQ nodes with this one, given the INT8 nodes before it."""
    writers = [value.producer() for value in node.inputs if value is not None]
    are_quantized = [bool(one and one.op_type == "DequantizeLinear") for one in writers]
    if node.op_type in _WEIGHTED:
        return all(are_quantized[:2])
    if node.op_type in POINTWISE and not in_int8.isdisjoint(writers):
        return True
    return any(are_quantized) and _ends_quantized(node)


def _ends_quantized(node: ir.Node) -> bool:
    """Tell whether a node's results go to Q nodes alone, at once or through pointwise nodes."""
    readers = node.successors()
    return bool(readers) and all(
        one.op_type == "QuantizeLinear" or (one.op_type in POINTWISE and _ends_quantized(one))
        for one in readers
    )
