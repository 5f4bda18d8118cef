"""How a set of DLA nodes falls into subgraphs."""

from collections.abc import Container

from dlasplit_spaces.graph.records import Graph


def dla_subgraphs(graph: Graph, on_dla: Container[str]) -> tuple[tuple[str, ...], ...]:
    """The fewest subgraphs that hold the nodes named, in the order in which they run.

    A subgraph runs as one unit, so no path may leave it for the GPU and come back. Each node joins
    the earliest subgraph that this allows. TensorRT may cut finer, never coarser.
    """
    entries: dict[str, int] = {}  # the most times that any path to a node has entered the DLA
    subgraphs: list[list[str]] = []
    for node in graph.nodes:
        here = node.name in on_dla
        sources = [graph.producer[t].name for t in graph.activations(node) if t in graph.producer]
        count = max((entries[s] + (here and s not in on_dla) for s in sources), default=int(here))
        entries[node.name] = count
        if here:
            if count > len(subgraphs):
                subgraphs.append([])
            subgraphs[count - 1].append(node.name)
    return tuple(tuple(names) for names in subgraphs)
