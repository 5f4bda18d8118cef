"""Where a model has joined unlike things into one output, such as boxes and their scores."""

from itertools import accumulate

from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.graph.records import Graph


def sections(graph: Graph) -> dict[str, list[int]]:
    """For each output that a Concat makes: its axis, and then the places of its seams."""
    return {name: found for name in graph.outputs if (found := _seams(graph, name))}


def _seams(graph: Graph, tensor: str) -> list[int]:
    node = graph.producer.get(tensor)
    if not node or not graph.tensors[tensor].shape:
        return []
    layer = NodeView(graph, node)
    if node.op == "Concat" and (axis := layer.axis(default=0)):
        sizes = [layer.shape(at)[axis] for at in range(len(node.inputs) - 1)]
        return [axis, *accumulate(sizes)]
    if node.op in ("Identity", "Cast", "Transpose") and (found := _seams(graph, node.inputs[0])):
        order = (
            layer.integers("perm")
            or range(len(layer.result))[:: -1 if node.op == "Transpose" else 1]
        )
        return [axis, *found[1:]] if (axis := order.index(found[0])) else []
    return []
