"""Finding the nodes that scale and shift a model's input, which often keep its start on the GPU."""

from collections.abc import Iterator
from dataclasses import dataclass

from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.graph.fusion import SHUFFLES
from dlasplit_spaces.graph.records import Graph, Node

_SHIFTS = ("Add", "Sub")
_SCALES = ("Mul", "Div")
_KEEP_VALUES = SHUFFLES | {"Cast"}


@dataclass(frozen=True)
class Normalization:
    """The arithmetic with constants that is done to one input before anything else reads it."""

    nodes: tuple[Node, ...]

    convolutions: tuple[Node, ...]
    """The readers of the result, if all are convolutions that the scale can be folded into."""


def input_normalizations(graph: Graph) -> Iterator[Normalization]:
    """Yield the normalization of each input that has one. Changes of layout may lie between."""
    for tensor in graph.inputs:
        path = []
        while tensor not in graph.outputs and len(readers := graph.readers[tensor]) == 1:
            if readers[0].op not in _KEEP_VALUES and not _scales_or_shifts(graph, readers[0]):
                break
            path.append(readers[0])
            tensor = readers[0].outputs[0]
        if nodes := tuple(node for node in path if node.op not in _KEEP_VALUES):
            readers = graph.readers[tensor]
            can_fold = (
                tensor not in graph.outputs
                and all(
                    node.op == "Conv" and NodeView(graph, node).is_constant(1) for node in readers
                )
                and _is_by_channel(graph, path[path.index(nodes[0]) :])
            )
            yield Normalization(nodes, readers if can_fold else ())


def _scales_or_shifts(graph: Graph, node: Node) -> bool:
    """Return whether the node applies a constant that varies along one axis at most."""
    if node.op not in (*_SHIFTS, *_SCALES) or not graph.tensors[node.outputs[0]].is_float:
        return False
    if node.op == "Div" and not NodeView(graph, node).is_constant(1):
        return False
    varying = _varying_axes(graph, node)
    return varying is not None and len(varying) <= 1


def _varying_axes(graph: Graph, node: Node) -> list[int] | None:
    """Return the axes along which a node's constant varies, or `None` if it has no constant."""
    layer = NodeView(graph, node)
    shape = next((layer.shape(index) for index in (1, 0) if layer.is_constant(index)), None)
    if shape is None:
        return None
    return [axis for axis, size in enumerate(shape, len(layer.result) - len(shape)) if size > 1]


def _is_by_channel(graph: Graph, path: list[Node]) -> bool:
    """Return whether each constant on the path varies only along the final channel axis."""
    channel_axis: int | None = 1
    for node in reversed(path):
        if node.op == "Transpose":
            order = NodeView(graph, node).integers("perm")
            channel_axis = order[channel_axis] if order and channel_axis is not None else None
        elif node.op in SHUFFLES:
            channel_axis = None
        elif node.op != "Cast" and _varying_axes(graph, node) not in ([], [channel_axis]):
            return False
    return True
