"""Finding the narrowest cut that takes every refused node out of a model's engine."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from dlasplit_spaces.accuracy.efficient_nms import can_emulate
from dlasplit_spaces.accuracy.tail import is_plugin
from dlasplit_spaces.dla.fixes import RANK_4
from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.dla.rules import DlaRefusal
from dlasplit_spaces.ends.obstacles import MOST_SHARE
from dlasplit_spaces.graph.records import Graph, Node

_NOT_AN_IMAGE = DlaRefusal(
    "a tensor is not NxCxHxW, and only the GPU reshapes it for the DLA", RANK_4
)
_PLUGIN = DlaRefusal(
    "a plugin runs neither on the DLA nor on the host", "Export the model without it."
)
_Neighbours = Callable[[Node], Iterable[Node]]


@dataclass(frozen=True)
class Cut:
    """The names of the nodes that run on the host before the engine, and after it."""

    before: tuple[str, ...]
    after: tuple[str, ...]

    obstacles: Mapping[str, DlaRefusal]
    """The refused nodes that no cut takes out, since much of the model lies on both their sides."""


def narrowest_cut(graph: Graph, refused: Mapping[str, DlaRefusal]) -> Cut:
    """Cut off each refused node with all that comes before it or after it, if that is little.

    Nodes without weights go with an end if fewer values then pass between it and the engine.
    """
    in_the_way = {
        node.name: refusal
        for node in graph.nodes
        if (refusal := refused.get(node.name) or _form_refusal(graph, node))
    }

    def readers(node: Node) -> Iterable[Node]:
        return (reader for name in node.outputs for reader in graph.readers[name])

    def writers(node: Node) -> Iterable[Node]:
        return (graph.producer[name] for name in graph.activations(node) if name in graph.producer)

    after = _end(graph, reversed(in_the_way), readers)
    before = _end(graph, [n for n in in_the_way if n not in after], writers)
    obstacles = {name: why for name, why in in_the_way.items() if name not in after | before}
    for node in (graph.named[name] for name in graph.named if name in before | after):
        if is_plugin(node) and (node.name in before or not can_emulate(graph, node)):
            obstacles[node.name] = _PLUGIN
    after |= _moved_to_narrow(graph, after, before, readers, writers)
    before |= _moved_to_narrow(graph, before, after, writers, readers)
    first, last = (tuple(name for name in graph.named if name in end) for end in (before, after))
    return Cut(first, last, obstacles)


def _form_refusal(graph: Graph, node: Node) -> DlaRefusal | None:
    """Refuse a node that the DLA takes only behind a reshape, or in none of its own formats."""
    tensors = NodeView(graph, node).tensors
    return None if all(len(tensor.shape or ()) == 4 for tensor in tensors) else _NOT_AN_IMAGE


def _end(graph: Graph, names: Iterable[str], outward: _Neighbours) -> set[str]:
    """Return as many of these nodes as an end can take, each with all that lies beyond it."""
    end = set[str]()
    for name in names:
        wider = end | _reached(graph, [name], outward, end)
        if graph.share(graph.named[other] for other in wider) <= MOST_SHARE:
            end = wider
    return end


def _reached(
    graph: Graph, names: Iterable[str], step: _Neighbours, avoided: Collection[str] = ()
) -> set[str]:
    """Return these nodes, and all that steps lead to without passing an `avoided` one."""
    pending, found = list(names), set[str]()
    while pending:
        if (name := pending.pop()) not in found and name not in avoided:
            found.add(name)
            pending += (node.name for node in step(graph.named[name]))
    return found


def _moved_to_narrow(
    graph: Graph, end: set[str], other_end: set[str], outward: _Neighbours, inward: _Neighbours
) -> set[str]:
    """Return the nodes to add to an end so that the fewest values cross: a minimum cut.

    The linear program has a variable for each node that may move, and one for each tensor that may
    cross. Its solutions are whole numbers, and a small cost on moving breaks ties. But two kinds
    of node then move: a Concat, whose parts would share one INT8 range on the DLA, and a Transpose,
    beyond which the DLA's formats would take another axis for the channels.
    """
    import highspy

    working = [n.name for n in graph.nodes if n.name not in end and (n.macs or not graph.macs)]
    staying = _reached(graph, [*working, *other_end], inward)
    movable = _reached(graph, end, inward, staying) - end
    if not movable:
        return set()
    program = highspy.Highs()
    program.silent()
    moves = {
        node.name: program.addBinary(obj=-1e-3 if node.op in ("Concat", "Transpose") else 1e-3)
        for node in graph.nodes
        if node.name in movable
    }
    is_moved = {name: moves.get(name, float(name in end)) for name in graph.named}
    for name in moves:
        for further in outward(graph.named[name]):
            program.addConstr(moves[name] <= is_moved[further.name])
    for tensor in (*graph.inputs, *graph.producer):
        writer = graph.producer.get(tensor)
        # The caller is on the host, like the end that is beside it.
        sides = [is_moved[node.name] for node in (*graph.readers[tensor], writer) if node]
        sides += [1.0] if not writer or tensor in graph.outputs else []
        if not all(isinstance(side, float) for side in sides):
            size = graph.tensors[tensor].size
            least, most = program.addBinary(obj=-size), program.addBinary(obj=size)
            for side in sides:
                program.addConstrs(least <= side, most >= side)
    program.setOptionValue("mip_rel_gap", 0.0)
    program.minimize()
    return {name for name, move in moves.items() if program.val(move) > 0.5}
