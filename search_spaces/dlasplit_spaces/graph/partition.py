"""Dividing the nodes on the DLA into subgraphs, and finding the tensors at their borders."""

from collections.abc import Container
from typing import Literal, NamedTuple

from dlasplit_spaces.graph.records import Graph


def dla_subgraphs(graph: Graph, on_dla: Container[str]) -> tuple[tuple[str, ...], ...]:
    """Return the fewest subgraphs that hold the nodes in `on_dla`, in execution order.

    A subgraph runs as one unit, so no path may leave it for the GPU and come back. Each node joins
    the earliest subgraph that this allows. TensorRT may cut finer, never coarser.
    """
    entries: dict[str, int] = {}  # the most times that any path to a node has entered the DLA
    subgraphs: list[list[str]] = []
    for node in graph.nodes:
        here = node.name in on_dla
        sources = [graph.producer[t].name for t in graph.activations(node) if t in graph.producer]
        by_path = [entries[s] + 1 if here and s not in on_dla else entries[s] for s in sources]
        count = max(by_path, default=1 if here else 0)
        entries[node.name] = count
        if here:
            if count > len(subgraphs):
                subgraphs.append([])
            subgraphs[count - 1].append(node.name)
    return tuple(tuple(names) for names in subgraphs)


class Crossing(NamedTuple):
    """A tensor that goes into the DLA or comes out of it."""

    tensor: str
    direction: Literal["in", "out"]
    off_dla: tuple[str, ...]
    """The nodes on the GPU's side. There are none at the model's own inputs and outputs."""


def crossings(graph: Graph, on_dla: Container[str]) -> list[Crossing]:
    """Return the tensors that enter or leave the DLA, once each, in execution order."""
    found = []
    for tensor in (*graph.inputs, *graph.producer):
        writer = graph.producer.get(tensor)
        readers = [node.name for node in graph.readers.get(tensor, ())]
        if writer and writer.name in on_dla:
            outside = tuple(name for name in readers if name not in on_dla)
            if outside or tensor in graph.outputs:
                found.append(Crossing(tensor, "out", outside))
        elif any(name in on_dla for name in readers):
            found.append(Crossing(tensor, "in", (writer.name,) if writer else ()))
    return found
