"""Converting the ONNX libraries' objects to the plain records that boards and studies use."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import onnx_ir as ir

from dlasplit_spaces.graph.records import Attribute, Graph, Node, Tensor
from dlasplit_spaces.model.modules import module_of
from dlasplit_spaces.model.operators import fixed_shape

_MOST_VALUES_KEPT = 16


def to_graph(model: ir.Model) -> Graph:
    """Describe a model as a `Graph`, which keeps the values of only its smallest constants."""
    values = [*model.graph.inputs, *model.graph.outputs]
    nodes = []
    for node in model.graph:
        inputs = [*node.inputs, *_captured(node)]
        values += [value for value in (*inputs, *node.outputs) if value is not None]
        nodes.append(
            Node(
                name=node.name or "",
                op=f"{node.domain}.{node.op_type}" if node.domain else node.op_type,
                inputs=tuple("" if value is None else value.name or "" for value in inputs),
                outputs=tuple(value.name for value in node.outputs if value.name),
                attributes=dict(_attributes(node)),
                module=module_of(node),
            )
        )
    tensors = {value.name: _tensor(value) for value in dict.fromkeys(values) if value.name}
    return Graph(
        nodes=tuple(replace(node, macs=count_macs(node, tensors)) for node in nodes),
        tensors=tensors,
        inputs=tuple(value.name or "" for value in model.graph.inputs),
        outputs=tuple(value.name or "" for value in model.graph.outputs),
        opset=model.opset_imports.get("", 0),
        sparse=tuple(node.name or "" for node in model.graph if _is_sparse(node)),
    )


def count_macs(node: Node, tensors: Mapping[str, Tensor]) -> int:
    """Return the MACs of a convolution or matrix product with known shapes, and otherwise 0."""
    if node.op not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
        return 0
    source, weights = tensors[node.inputs[0]], tensors[node.inputs[1]]
    result = tensors[node.outputs[0]]
    if not source.shape or not weights.shape:
        return 0
    if node.op == "Conv":
        return result.size * math.prod(weights.shape[1:])
    if node.op == "ConvTranspose":
        return source.size * math.prod(weights.shape[1:])
    return result.size * source.shape[0 if node.attributes.get("transA") else -1]


def _is_sparse(node: ir.Node) -> bool:
    """Return whether a node's weights have 2:4 sparsity along the input channels."""
    source = node.inputs[1] if node.op_type in ("Conv", "Gemm", "MatMul") else None
    if source is None or source.const_value is None or len(source.const_value.shape) < 2:
        return False
    by_output = node.op_type == "Conv" or node.attributes.get_int("transB")
    weights = source.const_value.numpy()
    weights = weights if by_output else weights.T
    if not weights.size or weights.shape[1] % 4:
        return False
    fours = ((row != 0).reshape(len(row) // 4, 4, -1).sum(axis=1) for row in weights)
    return all(counts.max() <= 2 for counts in fours) and bool(weights.any())


def _captured(node: ir.Node) -> list[ir.Value]:
    """Return the outer values that the body of an If or a Loop reads without naming as inputs."""
    bodies = [a.as_graph() for a in node.attributes.values() if a.type == ir.AttributeType.GRAPH]
    inner = (n for body in bodies for n in ir.traversal.RecursiveGraphIterator(body))
    read = (value for n in inner for value in n.inputs if value is not None)
    return list(dict.fromkeys(value for value in read if value.graph is node.graph))


def _attributes(node: ir.Node) -> Iterator[tuple[str, Attribute]]:
    kinds = ir.AttributeType
    for name, attribute in node.attributes.items():
        if attribute.type in (kinds.INT, kinds.FLOAT) or isinstance(attribute.value, str):
            yield name, attribute.value
        elif attribute.type in (kinds.INTS, kinds.FLOATS):
            yield name, tuple(attribute.value)


def _tensor(value: ir.Value) -> Tensor:
    constant = value.const_value
    if constant is None:
        return Tensor(fixed_shape(value), _type_name(value.dtype))
    keep = constant.size <= _MOST_VALUES_KEPT and constant.dtype != ir.DataType.STRING
    values = tuple(map(float, constant.numpy().flat)) if keep else None
    return Tensor(tuple(constant.shape.numpy()), _type_name(constant.dtype), True, values)


def _type_name(dtype: ir.DataType | None) -> str:
    return dtype.numpy().name if dtype else "unknown"
