"""The axis along which a layer's INT8 weights may have a scale for each output channel."""

from dlasplit_spaces.graph.records import Graph, Node


def channel_axis(graph: Graph, node: Node, weights: str) -> int | None:
    """Return the axis of the output channels, or `None` if one scale must serve all weights."""
    rank = len(graph.tensors[weights].shape or ())
    if not node.macs or weights != node.inputs[1] or rank < 2:
        return None
    if node.op == "ConvTranspose":
        return 1 if node.attributes.get("group", 1) == 1 else None
    return 0 if node.op == "Conv" or node.attributes.get("transB") else rank - 1
