"""A plan as requests by layer name, for the runtimes that build from model.onnx themselves.

TensorRT names one layer after each node. A node's further layers have names that depend on the
version, so only build_engine.py, which traces them in the parsed network, reaches those.
"""

from dlasplit.bundle.runtimes.context import ExportContext
from dlasplit.bundle.runtimes.instructions import quoted
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import Choice

_UNTYPED = {"Cast", "Identity", "Shape", "Size"}

_SEVERAL_LAYERS = {
    *("Gemm", "Split", "Softmax", "LogSoftmax"),
    *("GroupNormalization", "HardSwish", "LayerNormalization", "ReduceL2"),
}


def requested_choices(context: ExportContext) -> dict[str, Choice]:
    """Return the choices of the nodes that are asked for a precision.

    Indices, masks and casts are not, and neither is any node of a typed model.
    """
    if context.plan.automatic or context.is_typed:
        return {}
    graph = context.workload.graph
    return {
        node.name: context.plan.layers[node.name] for node in graph.nodes if _is_typed(graph, node)
    }


def unnamed_layer_warnings(context: ExportContext, builder: str) -> list[str]:
    """Return a warning if the plan has layers that `builder` may be unable to reach by name."""
    plan = context.plan
    if plan.automatic or context.precisions == {"fp32"}:
        return []
    if context.is_typed and not context.asks_for_dla:
        return []
    names = [node.name for node in context.workload.graph.nodes if node.op in _SEVERAL_LAYERS]
    if not names:
        return []
    freedoms = [] if context.is_typed else ["in any precision"]
    freedoms += ["on the DLA if it takes them"] if context.asks_for_dla else []
    return [
        f"TensorRT may make several layers of {quoted(names)}, and {builder} can name only one of "
        f"each. The others run {', and '.join(freedoms)}. build_engine.py asks for the exact plan."
    ]


def _is_typed(graph: Graph, node: Node) -> bool:
    tensors = (graph.tensors[name] for name in (*node.inputs[:1], *node.outputs) if name)
    return node.op not in _UNTYPED and all(tensor.is_float for tensor in tensors)
