"""Folding constants and inferring shapes, with ONNX Script's optimizer."""

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript.optimizer import fold_constants_ir

from dlasplit_spaces.errors import InputError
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
        _check_reshape(node)


def _should_fold(node: ir.Node) -> bool:
    # Splits have several outputs, which the optimizer cannot fold.
    return node.op_type not in QUANTIZERS and len(node.outputs) == 1


def _fold_splits(graph: ir.Graph) -> bool:
    """Fold the Splits of constants, with which converters from TensorFlow take shapes apart."""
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
    """Infer again where fixed inputs gave no shape, and report a node that cannot take its inputs.

    The optimizer shows inference only the smallest constants, and drops its errors.
    """
    learned = False
    for node in model.graph:
        inputs = {value.name or "": value for value in node.inputs if value is not None}
        if (
            all(is_fixed(value) for value in node.outputs if value.name)
            or not all(is_fixed(value) and value.type for value in inputs.values())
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
            raise _misfit(node, str(error).split("] ")[-1].strip(" .\n")) from error
        except onnx.checker.ValidationError:
            continue  # TensorRT's parser accepts more than the standard does
        for value in node.outputs:
            if value.name in inferred and not is_fixed(value):
                value.type = ir.serde.deserialize_type_proto_for_type(inferred[value.name])
                value.shape = ir.serde.deserialize_type_proto_for_shape(inferred[value.name])
                learned |= is_fixed(value)
    return learned


def is_fixed(value: ir.Value) -> bool:
    return value.shape is not None and value.shape.is_static()


def _schema(node: ir.Node, model: ir.Model) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(node.op_type, model.opset_imports[node.domain], node.domain)
    except (KeyError, onnx.defs.SchemaError):
        return None


def _check_reshape(node: ir.Node) -> None:
    """ONNX's inference trusts a Reshape's target, which often has the export's size baked in."""
    if node.op_type != "Reshape":
        return
    ends = (node.inputs[0], node.outputs[0])
    shapes = [v.shape.numpy() for v in ends if v is not None and v.shape and is_fixed(v)]
    if len({np.prod(shape) for shape in shapes}) > 1:
        raise _misfit(node, f"it reshapes {shapes[0]} to {shapes[1]}")


def _misfit(node: ir.Node, why: str) -> InputError:
    return InputError(
        f"Node {node.name!r} ({node.op_type}) cannot take its inputs: {why}. "
        "Check --shape against the size that the model was exported for."
    )
