"""A placed graph as boxes and links, in two degrees of detail."""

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
    """Where a node runs."""

    subgraph: int | None
    """Counted from 1. A node on the GPU has none."""

    precision: Precision | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Placed:
    graph: Graph
    seats: Mapping[str, NodePlacement]
    costs: Mapping[str, str] = field(default_factory=dict)
    """The time that each crossing tensor takes, in words, where that is known."""

    times: Mapping[str, float] = field(default_factory=dict)
    """Of each kernel and subgraph, under its first node."""


@dataclass(frozen=True)
class Box:
    kind: Literal["dla", "gpu", "transfer", "port"]
    title: str
    note: str
    details: tuple[str, ...] = ()
    precision: str | None = None


@dataclass(frozen=True)
class Picture:
    boxes: list[Box]
    links: list[tuple[int, int]]


def overview(placed: Placed) -> Picture:
    """A box for each subgraph, and one for the GPU layers that wait for it."""
    graph = placed.graph
    stages: dict[str, int] = {}
    groups: dict[tuple[int, bool], list[Node]] = {}
    for node in graph.nodes:
        own = placed.seats[node.name].subgraph
        sources = (graph.producer.get(tensor) for tensor in graph.activations(node))
        waits = (stages.get(source.name, 0) for source in sources if source)
        stages[node.name] = own or max(waits, default=0)
        groups.setdefault((stages[node.name], own is None), []).append(node)
    parts = [groups[key] for key in sorted(groups)]
    return _linked(placed, parts, [_part_box(placed, nodes) for nodes in parts])


def detail(placed: Placed) -> Picture:
    """A box for each fused run or, in a large model, for a few alike that follow each other."""
    runs = fuse(placed.graph, kind=lambda node: placed.seats[node.name])
    most = math.ceil(len(runs) / _MOST_LAYER_BOXES)
    parts: list[list[Node]] = []
    for _, alike in itertools.groupby(runs, key=lambda run: placed.seats[run[0].name]):
        while batch := list(itertools.islice(alike, most)):
            parts.append([node for run in batch for node in run])
    return _linked(placed, parts, [_layer_box(placed, nodes) for nodes in parts])


def _part_box(placed: Placed, nodes: Sequence[Node]) -> Box:
    seats = [placed.seats[node.name] for node in nodes]
    number = seats[0].subgraph
    precisions = sorted({seat.precision for seat in seats if seat.precision})
    size = "" if nodes[0].name.startswith("{") else count(len(nodes), "node")
    facts = [size, "+".join(precisions).upper(), _time(placed, nodes)]
    title = f"DLA subgraph {number}" if number else "GPU"
    reasons = Counter(seat.reason for seat in seats if seat.reason).most_common()
    note = " … ".join(dict.fromkeys(map(_short_name, (nodes[0], nodes[-1]))))
    return Box(
        "dla" if number else "gpu",
        f"{title}: {', '.join(filter(None, facts))}",
        reasons[0][0] + f" (+{len(reasons) - 1})" * (len(reasons) > 1) if reasons else note,
        (note, *(f"{count(times, 'node')}: {reason}" for reason, times in reasons)),
        precisions[0] if len(precisions) == 1 else "mixed" if precisions else None,
    )


def _layer_box(placed: Placed, nodes: Sequence[Node]) -> Box:
    seat = placed.seats[nodes[0].name]
    where = f"DLA subgraph {seat.subgraph}" if seat.subgraph else "GPU"
    time = "" if seat.subgraph else _time(placed, nodes)
    facts = ", ".join(filter(None, (where, (seat.precision or "").upper(), time)))
    ops = " + ".join(node.op for node in nodes)
    return Box(
        "dla" if seat.subgraph else "gpu",
        _short_name(nodes[0]),
        seat.reason or ops,
        (facts, *(f"{node.op}: {_full_name(node)}" for node in nodes)),
        seat.precision,
    )


def _short_name(node: Node) -> str:
    """PyTorch's default exporter only numbers its nodes, so their modules say more."""
    return node.name if node.name.startswith("/") else node.module or node.name


def _full_name(node: Node) -> str:
    return f"{node.name}, in {node.module}" if node.module else node.name


def _time(placed: Placed, nodes: Sequence[Node]) -> str:
    times = [placed.times[node.name] for node in nodes if node.name in placed.times]
    return wording.ms(sum(times)) if times else ""


def _linked(placed: Placed, parts: Sequence[Sequence[Node]], boxes: list[Box]) -> Picture:
    """Add the model's inputs and outputs, and a box on each path that crosses a border."""
    graph, seats = placed.graph, placed.seats
    place = {node.name: at for at, nodes in enumerate(parts) for node in nodes}
    on_dla = {name for name, seat in seats.items() if seat.subgraph}
    crossing = {one.tensor: one.direction for one in crossings(graph, on_dla)}
    links: list[tuple[int, int]] = []

    def add(box: Box) -> int:
        boxes.append(box)
        return len(boxes) - 1

    for tensor in (*graph.inputs, *graph.producer):
        shape = "x".join(map(str, graph.tensors[tensor].shape or ()))
        writer = graph.producer.get(tensor)
        source = place[writer.name] if writer else add(Box("port", tensor, f"input {shape}"))
        readers = [place[node.name] for node in graph.readers[tensor]]
        if tensor in graph.outputs:
            readers.append(add(Box("port", tensor, f"output {shape}")))
        across = [
            at for at in readers if (boxes[at].kind == "dla") != (boxes[source].kind == "dla")
        ]
        links += [(source, at) for at in readers if at not in across and at != source]
        if across:
            transfer = add(_transfer_box(placed, tensor, crossing[tensor]))
            links += [(source, transfer), *((transfer, at) for at in across)]
    return Picture(boxes, list(dict.fromkeys(links)))


def _transfer_box(placed: Placed, tensor: str, direction: str) -> Box:
    graph = placed.graph
    nodes = graph.readers[tensor] if direction == "in" else (graph.producer[tensor],)
    seats = (placed.seats[node.name] for node in nodes)
    precision = next(seat.precision for seat in seats if seat.subgraph)
    size = wording.size(graph.tensors[tensor].size * BYTES_PER_ELEMENT[precision or "int8"] or None)
    title = ", ".join(filter(None, (placed.costs.get(tensor), size)))
    way = "into the DLA" if direction == "in" else "out of the DLA"
    return Box("transfer", title, "", (tensor, f"{way}, in {(precision or 'int8').upper()}"))
