"""Turning a placed graph into boxes and links, at two levels of detail."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dlasplit.explain import wording
from dlasplit_spaces.graph.fusion import fuse
from dlasplit_spaces.graph.partition import crossings
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import BYTES_PER_ELEMENT, Precision
from dlasplit_spaces.text import count

_MOST_LAYER_BOXES = 1000


class NodePlacement(NamedTuple):
    """Where a node runs, in which precision, and why it is not on the DLA."""

    subgraph: int | None
    """The number of the node's DLA subgraph, counted from 1, or `None` on the GPU."""

    precision: Precision | None = None
    reason: str | None = None


@dataclass(frozen=True)
class PlacedGraph:
    """A graph with the placement of each node, and whatever times are known."""

    graph: Graph
    placements: Mapping[str, NodePlacement]
    costs: Mapping[str, str] = field(default_factory=dict)
    """The time that each crossing tensor takes, in words, where that is known."""

    times: Mapping[str, float] = field(default_factory=dict)
    """The milliseconds of each kernel and subgraph, by the name of its first node."""


@dataclass(frozen=True)
class Box:
    """A box in a picture: some layers, a transfer, or an input or output of the model."""

    kind: Literal["dla", "gpu", "transfer", "port"]
    title: str
    note: str
    details: tuple[str, ...] = ()
    """Further lines, which are shown when the user points at the box or clicks it."""

    precision: str | None = None


@dataclass(frozen=True)
class Picture:
    """Boxes, and the links between them as pairs of indices, before any layout."""

    boxes: list[Box]
    links: list[tuple[int, int]]


def overview(placed: PlacedGraph) -> Picture:
    """Return a picture with a box for each subgraph, and one for the GPU layers that follow it."""
    graph = placed.graph
    stages: dict[str, int] = {}
    groups: dict[tuple[int, bool], list[Node]] = {}
    for node in graph.nodes:
        own = placed.placements[node.name].subgraph
        sources = (graph.producer.get(tensor) for tensor in graph.activations(node))
        waits = (stages.get(source.name, 0) for source in sources if source)
        stages[node.name] = own or max(waits, default=0)
        groups.setdefault((stages[node.name], own is None), []).append(node)
    parts = [groups[key] for key in sorted(groups)]
    return _linked(placed, parts, [_part_box(placed, nodes) for nodes in parts])


def detail(placed: PlacedGraph) -> Picture:
    """Return a picture with a box for each chain of fused nodes.

    In a large model, a few consecutive chains with the same placement share a box.
    """
    chains = fuse(placed.graph, kind=lambda node: placed.placements[node.name])
    chains_per_box = math.ceil(len(chains) / _MOST_LAYER_BOXES)
    parts: list[list[Node]] = []
    for _, alike in itertools.groupby(chains, key=lambda chain: placed.placements[chain[0].name]):
        while batch := list(itertools.islice(alike, chains_per_box)):
            parts.append([node for chain in batch for node in chain])
    return _linked(placed, parts, [_layer_box(placed, nodes) for nodes in parts])


def _part_box(placed: PlacedGraph, nodes: Sequence[Node]) -> Box:
    """Return the overview's box for a DLA subgraph or a stretch of GPU layers."""
    placements = [placed.placements[node.name] for node in nodes]
    number = placements[0].subgraph
    precisions = sorted({placement.precision for placement in placements if placement.precision})
    size = "" if nodes[0].name.startswith("{") else count(len(nodes), "node")
    facts = [size, "+".join(precisions).upper(), _time(placed, nodes)]
    title = f"DLA subgraph {number}" if number else "GPU"
    reasons = Counter(
        placement.reason for placement in placements if placement.reason
    ).most_common()
    ends = " … ".join(dict.fromkeys(map(_short_name, (nodes[0], nodes[-1]))))
    headline = reasons[0][0] if reasons else ends
    if len(reasons) > 1:
        headline += f" (+{len(reasons) - 1})"
    precision = "mixed" if len(precisions) > 1 else next(iter(precisions), None)
    return Box(
        "dla" if number else "gpu",
        f"{title}: {', '.join(filter(None, facts))}",
        headline,
        (ends, *(f"{count(times, 'node')}: {reason}" for reason, times in reasons)),
        precision,
    )


def _layer_box(placed: PlacedGraph, nodes: Sequence[Node]) -> Box:
    placement = placed.placements[nodes[0].name]
    where = f"DLA subgraph {placement.subgraph}" if placement.subgraph else "GPU"
    time = "" if placement.subgraph else _time(placed, nodes)
    facts = ", ".join(filter(None, (where, (placement.precision or "").upper(), time)))
    ops = " + ".join(node.op for node in nodes)
    return Box(
        "dla" if placement.subgraph else "gpu",
        _short_name(nodes[0]),
        placement.reason or ops,
        (facts, *(f"{node.op}: {_full_name(node)}" for node in nodes)),
        placement.precision,
    )


def _short_name(node: Node) -> str:
    """Return a node's name, or its module if it is only numbered, as by PyTorch's exporter."""
    return node.name if node.name.startswith("/") else node.module or node.name


def _full_name(node: Node) -> str:
    return f"{node.name}, in {node.module}" if node.module else node.name


def _time(placed: PlacedGraph, nodes: Sequence[Node]) -> str:
    times = [placed.times[node.name] for node in nodes if node.name in placed.times]
    return wording.ms(sum(times)) if times else ""


def _linked(placed: PlacedGraph, parts: Sequence[Sequence[Node]], boxes: list[Box]) -> Picture:
    """Add the model's inputs and outputs, and a box on each path that crosses a border."""
    graph, placements = placed.graph, placed.placements
    box_of = {node.name: index for index, nodes in enumerate(parts) for node in nodes}
    on_dla = {name for name, placement in placements.items() if placement.subgraph}
    directions = {crossing.tensor: crossing.direction for crossing in crossings(graph, on_dla)}
    links: list[tuple[int, int]] = []

    def add(box: Box) -> int:
        boxes.append(box)
        return len(boxes) - 1

    for tensor in (*graph.inputs, *graph.producer):
        shape = "x".join(map(str, graph.tensors[tensor].shape or ()))
        writer = graph.producer.get(tensor)
        source = box_of[writer.name] if writer else add(Box("port", tensor, f"input {shape}"))
        readers = [box_of[node.name] for node in graph.readers[tensor]]
        if tensor in graph.outputs:
            readers.append(add(Box("port", tensor, f"output {shape}")))
        across = [
            index
            for index in readers
            if (boxes[index].kind == "dla") != (boxes[source].kind == "dla")
        ]
        links += [(source, index) for index in readers if index not in across and index != source]
        if across:
            transfer = add(_transfer_box(placed, tensor, directions[tensor]))
            links += [(source, transfer), *((transfer, index) for index in across)]
    return Picture(boxes, list(dict.fromkeys(links)))


def _transfer_box(placed: PlacedGraph, tensor: str, direction: str) -> Box:
    graph = placed.graph
    nodes = graph.readers[tensor] if direction == "in" else (graph.producer[tensor],)
    placements = (placed.placements[node.name] for node in nodes)
    precision = next(placement.precision for placement in placements if placement.subgraph)
    size = wording.size(graph.tensors[tensor].size * BYTES_PER_ELEMENT[precision or "int8"] or None)
    title = ", ".join(filter(None, (placed.costs.get(tensor), size)))
    way = "into the DLA" if direction == "in" else "out of the DLA"
    return Box("transfer", title, "", (tensor, f"{way}, in {(precision or 'int8').upper()}"))
