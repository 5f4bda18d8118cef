"""Finding the copies that cross a border from the model, where a profile does not show it."""

from collections.abc import Sequence
from dataclasses import replace

from dlasplit.explain.inspect.classify import ClassifiedRun
from dlasplit.explain.inspect.members import Members, names_of
from dlasplit_spaces.graph.partition import crossings
from dlasplit_spaces.graph.records import Graph
from dlasplit_workers.parsers.borders import Direction
from dlasplit_workers.parsers.names import Copy, parse_copy_name


def with_model_borders(classified: ClassifiedRun, graph: Graph, members: Members) -> ClassifiedRun:
    """Return the run, knowing which copies of GPU layers read from the DLA or write to it.

    A copy that may be of several tensors counts only if they all cross.
    """
    names, on_dla = names_of(graph), {n for nodes in members.subgraphs.values() for n in nodes}
    crossed = {(tensor, direction) for tensor, direction, _ in crossings(graph, on_dla)}
    found: dict[str, Direction] = {}
    for row in classified.source.names:
        if not (copy := parse_copy_name(row)) or copy.layer in members.subgraphs:
            continue
        tensors = copied_tensors(copy, names.nodes_in(copy.layer), graph, is_numbered=True)
        direction: Direction = "out" if copy.side == "input" else "in"
        if tensors and all((tensor, direction) in crossed for tensor in tensors):
            found[row] = direction
    return replace(classified, model_borders=found)


def copied_tensors(
    copy: Copy, layer_nodes: Sequence[str], graph: Graph, *, is_numbered: bool
) -> list[str]:
    """Return the tensors that a copy may be of, given the nodes of the layer in its name.

    The name has the number of one of that layer's tensors. It `is_numbered` as in the model only if
    the layer is one node on the GPU, and then constants have numbers too. A fused layer may number
    its tensors in any order.
    """
    nodes = [graph.named[name] for name in layer_nodes]
    read = [tensor for node in nodes for tensor in graph.activations(node)]
    written = [tensor for node in nodes for tensor in node.outputs]
    side, other = (read, written) if copy.side == "input" else (written, read)
    tensors = [tensor for tensor in side if tensor not in other]
    if is_numbered and len(nodes) == 1 and len(tensors) > 1:
        ports = nodes[0].inputs if copy.side == "input" else nodes[0].outputs
        return list(ports[copy.number : copy.number + 1])
    return tensors
