"""Folding constants and inferring shapes, with ONNX Script's optimizer."""

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript.optimizer import fold_constants_ir

from dlasplit_spaces.model.fit import check_reshape, misfit
from dlasplit_spaces.model.operators import fixed_shape, schema_of
from dlasplit_spaces.model.read import MAX_BYTES

QUANTIZERS = frozenset({"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"})


def fold(model: ir.Model) -> None:
    """Leave only the nodes that depend on the inputs, each with the shapes of its outputs."""
    for node in model.graph:
        if _schema(node, model):
            # Stored shapes go stale when a model is edited. A plugin's are all that we have.
            for value in node.outputs:
                value.shape = None
    while True:
        fold_constants_ir(
            model,
            onnx_shape_inference=True,
            output_size_limit=MAX_BYTES // 4,
            should_fold=_should_fold,
        )
        if not _fold_splits(model.graph) and not _infer_the_rest(model):
            break
    common.RemoveUnusedNodesPass()(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    for node in model.graph:
        check_reshape(node)


def _should_fold(node: ir.Node) -> bool:
    # Splits have several outputs, which the optimizer cannot fold.
    return node.op_type not in QUANTIZERS and len(node.outputs) == 1


def _fold_splits(graph: ir.Graph) -> bool:
    """Fold the Splits of constants, and return whether there were any.

    Converters from TensorFlow use such Splits to take shapes apart.
    """
    folded = False
    for node in graph:
        tensors = [value.const_value for value in node.inputs if value is not None]
        whole = tensors[0] if node.op_type == "Split" and None not in tensors else None
        if whole is None or not all(v.shape and not v.is_graph_output() for v in node.outputs):
            continue
        axis = node.attributes.get_int("axis", 0)
        ends = np.cumsum([value.shape.numpy()[axis] for value in node.outputs if value.shape])
        for value, part in zip(node.outputs, np.split(whole.numpy(), ends[:-1], axis), strict=True):
            constant = ir.val(value.name, const_value=ir.tensor(part, name=value.name))
            value.replace_all_uses_with(constant)
            graph.register_initializer(constant)
        graph.remove(node, safe=True)
        folded = True
    return folded


def _infer_the_rest(model: ir.Model) -> bool:
    """Infer the shapes that are still unknown, and return whether any became known.

    The optimizer shows inference only the smallest constants, and drops its errors. Here a node
    that cannot take its inputs raises `InputError`.
    """
    learned = False
    for node in model.graph:
        inputs = {value.name or "": value for value in node.inputs if value is not None}
        if (
            all(_is_fixed(value) for value in node.outputs if value.name)
            or not all(_is_fixed(value) and value.type for value in inputs.values())
            or node.op_type in ("If", "Loop", "Scan")
            or not (schema := _schema(node, model))
        ):
            continue
        types = {name: ir.serde.serialize_value(value).type for name, value in inputs.items()}
        constants = {
            name: ir.serde.serialize_tensor(value.const_value)
            for name, value in inputs.items()
            if value.const_value is not None and value.const_value.size <= 4096
        }
        try:
            inferred = onnx.shape_inference.infer_node_outputs(
                schema, ir.serde.serialize_node(node), types, constants
            )
        except onnx.shape_inference.InferenceError as error:
            raise misfit(node, str(error).split("] ")[-1].strip(" .\n")) from error
        except onnx.checker.ValidationError:
            continue  # TensorRT's parser accepts more than the standard does
        for value in node.outputs:
            if value.name in inferred and not _is_fixed(value):
                value.type = ir.serde.deserialize_type_proto_for_type(inferred[value.name])
                value.shape = ir.serde.deserialize_type_proto_for_shape(inferred[value.name])
                learned |= _is_fixed(value)
    return learned


def _is_fixed(value: ir.Value) -> bool:
    return fixed_shape(value) is not None


def _schema(node: ir.Node, model: ir.Model) -> onnx.defs.OpSchema | None:
    return schema_of(node, model.opset_imports.get(node.domain, 0))
