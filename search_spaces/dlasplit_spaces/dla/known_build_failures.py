"""Patterns that pass the DLA's rules node by node, but are known to fail or to run badly."""

from dlasplit_spaces.dla.fixes import SEPARATE_RESHAPE
from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.dla.rules import DlaRefusal
from dlasplit_spaces.graph.records import Graph, Node

_SLICES_AND_CONCAT = frozenset({"Slice", "Split", "Concat"})

# The one convolution that is reported to have been too large, though it fits the buffer.
_TOO_MANY_MACS = 512 * 256 * 3 * 3 * 80 * 160

LARGE_MACS = _TOO_MANY_MACS // 4
"""Nobody has published the real limit, so a convolution with this many may be refused too."""

RESHAPE_BESIDE_SLICE = DlaRefusal(
    "the DLA takes no Reshape right beside a Slice, Split or Concat",
    SEPARATE_RESHAPE,
)


def is_reshape_beside_slice(graph: Graph, node: Node) -> bool:
    if node.op != "Reshape":
        return False
    neighbours = (graph.producer.get(node.inputs[0]), *graph.readers[node.outputs[0]])
    return any(other and other.op in _SLICES_AND_CONCAT for other in neighbours)


def is_huge_convolution(graph: Graph, node: Node) -> bool:
    """Return whether a Conv has as many MACs per sample as one that is reported to fail."""
    return _has_macs(graph, node, _TOO_MANY_MACS)


def is_large_convolution(graph: Graph, node: Node) -> bool:
    """Return whether a Conv is large enough for its size to explain a refusal by the builder."""
    return _has_macs(graph, node, LARGE_MACS)


def _has_macs(graph: Graph, node: Node, least: int) -> bool:
    shape = graph.tensors[node.outputs[0]].shape if node.op == "Conv" else None
    return bool(shape and node.macs >= least * shape[0])


def odd_group_width(graph: Graph, node: Node) -> int | None:
    """Return a grouped convolution's channels per group, if that is not a power of two."""
    layer = NodeView(graph, node)
    if node.op != "Conv" or layer.groups == 1 or len(layer.shape(1)) < 2:
        return None
    filters, width = layer.shape(1)[:2]
    if width == 1:  # depthwise, which has kernels of its own
        return None
    return next((n for n in (width, filters // layer.groups) if n & (n - 1)), None)
