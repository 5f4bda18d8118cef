"""The page of inspected runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from dlasplit.explain import wording
from dlasplit.explain.inspect.classify import ClassifiedRun
from dlasplit.explain.inspect.members import Members, names_of
from dlasplit.explain.records import Run
from dlasplit.pages.page import drawings, timelines, write_page
from dlasplit.pages.picture import NodePlacement, Placed
from dlasplit_spaces.graph.partition import crossings
from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_spaces.plan import Precision
from dlasplit_workers.parsers.names import Names, copy_named
from dlasplit_workers.parsers.placement import ERASABLE

_MOST_SHOWN = 8
_UNSAID = "the files give no reason"


def write_runs(
    path: Path, runs: Sequence[tuple[Run, ClassifiedRun, Members | None]], graph: Graph | None
) -> None:
    shown = []
    for run, classified, members in runs[-_MOST_SHOWN:]:
        placed = _of_model(run, classified, graph, members) if graph and members else None
        placed = placed or _of_engine(run, classified)
        profile = timelines({"Profiled run": classified.rows})
        shown.append((run, placed and drawings(placed), profile))
    write_page(path, "runs.html", shown=shown, left_out=len(runs) - len(shown))


def _of_model(run: Run, classified: ClassifiedRun, graph: Graph, members: Members) -> Placed:
    names = names_of(graph)
    numbers = {node: n for n, nodes in enumerate(members.subgraphs.values(), 1) for node in nodes}
    reasons = _reasons(run, names)
    seats = {
        node: NodePlacement(
            numbers.get(node),
            members.precisions.get(node),
            None if node in numbers else reasons.get(node, _UNSAID),
        )
        for node in graph.named
    }
    times: dict[str, float] = {}
    for row in classified.rows:
        nodes = members.subgraphs.get(row.name) or names.nodes_in(row.name)
        if nodes and row.kind in ("gpu", "dla"):
            times[nodes[0]] = times.get(nodes[0], 0) + row.ms
    costs = {}
    crossed = crossings(graph, numbers)
    for border in run.borders:
        erased = (n for n in graph.readers.get(border.name, ()) if n.op in ERASABLE)
        aliases = {border.name, *(tensor for node in erased for tensor in node.outputs)}
        tensors = [
            c.tensor for c in crossed if c.tensor in aliases and c.direction == border.direction
        ]
        if copy := copy_named(border.name):  # the tensor, where that layer has but one that crosses
            nodes = members.subgraphs.get(copy.layer) or names.nodes_in(copy.layer)
            ends = (
                graph.named[n].inputs if copy.side == "input" else graph.named[n].outputs
                for n in nodes
            )
            touched = {tensor for end in ends for tensor in end}
            tensors = [
                c.tensor for c in crossed if c.tensor in touched and c.direction == border.direction
            ]
        if len(tensors) == 1 and (border.ms is not None or not border.copied):
            costs[tensors[0]] = wording.cost(border)
    return Placed(graph, seats, costs, times)


def _of_engine(run: Run, classified: ClassifiedRun) -> Placed | None:
    """The engine's own layers as a graph, in which a copy and its original are one tensor."""
    original: dict[str, str] = {}
    tensors: dict[str, Tensor] = {}
    precisions: dict[str, Precision | None] = {}
    nodes: dict[str, Node] = {}
    for layer in classified.layers:
        if layer.is_reformat and layer.inputs and layer.outputs:
            ends = layer.inputs[0].tensor, layer.outputs[0].tensor
            private, public = ends if ends[0].startswith("Reformatted ") else ends[::-1]
            original[private] = public
    for layer in classified.layers:
        if not layer.is_reformat and layer.inputs and layer.name not in nodes:
            ports = layer.inputs + layer.outputs
            named = [original.get(port.tensor, port.tensor) for port in ports]
            tensors.update(zip(named, (Tensor(port.shape) for port in ports), strict=True))
            reads, writes = named[: len(layer.inputs)], named[len(layer.inputs) :]
            nodes[layer.name] = Node(layer.name, f"{layer.kind} layer", tuple(reads), tuple(writes))
            precisions[layer.name] = ports[0].precision
    if not nodes:
        return None
    written = {tensor for node in nodes.values() for tensor in node.outputs}
    read = {tensor for node in nodes.values() for tensor in node.inputs}
    inputs, outputs = (tuple(t for t in tensors if t not in known) for known in (written, read))
    numbers = {name: n for n, name in enumerate(classified.subgraphs.names, 1)}
    warned = Names({layer: layer for cause in run.causes for layer in cause.layers})
    reasons = _reasons(run, warned)
    seats = {
        name: NodePlacement(numbers[name], precisions[name])
        if name in numbers
        else NodePlacement(
            None, precisions[name], next(map(reasons.get, warned.nodes_in(name)), None) or _UNSAID
        )
        for name in nodes
    }
    known = (border for border in run.borders if border.ms is not None or not border.copied)
    costs = {border.name: wording.cost(border) for border in known}
    times = {row.name: row.ms for row in classified.rows}
    return Placed(Graph(tuple(nodes.values()), tensors, inputs, outputs, 0), seats, costs, times)


def _reasons(run: Run, names: Names) -> Mapping[str, str]:
    causes = (cause for cause in run.causes if not cause.harmless)
    return {n: cause.reason for cause in causes for x in cause.layers for n in names.nodes_in(x)}
