"""Finding where a model has joined unlike things into one output, such as boxes and scores."""

from itertools import accumulate

from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.graph.records import Graph


def sections(graph: Graph) -> dict[str, list[int]]:
    """Return, for each output that a Concat makes, its axis and then the offsets of the joins."""
    return {name: found for name in graph.outputs if (found := _joins(graph, name))}


def _joins(graph: Graph, tensor: str) -> list[int]:
    node = graph.producer.get(tensor)
    if not node or not graph.tensors[tensor].shape:
        return []
    layer = NodeView(graph, node)
    if node.op == "Concat" and (axis := layer.axis(default=0)):
        sizes = [layer.shape(index)[axis] for index in range(len(node.inputs) - 1)]
        return [axis, *accumulate(sizes)]
    if node.op in ("Identity", "Cast", "Transpose") and (found := _joins(graph, node.inputs[0])):
        axes = range(len(layer.result))
        default_order = axes[::-1] if node.op == "Transpose" else axes
        order = layer.integers("perm") or default_order
        return [axis, *found[1:]] if (axis := order.index(found[0])) else []
    return []
