"""The HTML page of `inspect`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from dlasplit.explain import wording
from dlasplit.explain.inspect.classify import ClassifiedRun
from dlasplit.explain.inspect.members import Members, names_of
from dlasplit.explain.records import Border, Run
from dlasplit.pages.page import drawings, timelines, write_page
from dlasplit.pages.picture import NodePlacement, PlacedGraph
from dlasplit_spaces.graph.partition import crossings
from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_spaces.plan import Precision
from dlasplit_workers.parsers.names import Names, parse_copy_name
from dlasplit_workers.parsers.placement import ERASABLE

_MOST_SHOWN = 8
_NO_REASON = "the files give no reason"


def write_runs(
    path: Path, runs: Sequence[tuple[Run, ClassifiedRun, Members | None]], graph: Graph | None
) -> None:
    """Write a page of the last few runs. Each shows the model's graph, or else its engine's."""
    shown = []
    for run, classified, members in runs[-_MOST_SHOWN:]:
        placed = _placed_model(run, classified, graph, members) if graph and members else None
        placed = placed or _placed_engine(run, classified)
        profile = timelines({"Profiled run": classified.rows})
        shown.append((run, placed and drawings(placed), profile))
    write_page(path, "runs.html", shown=shown, left_out=len(runs) - len(shown))


def _placed_model(
    run: Run, classified: ClassifiedRun, graph: Graph, members: Members
) -> PlacedGraph:
    """Return the user's model with the placement and the times of the run."""
    names = names_of(graph)
    numbers = {
        node: number for number, nodes in enumerate(members.subgraphs.values(), 1) for node in nodes
    }
    reasons = _reasons(run, names)
    placements = {
        node: NodePlacement(
            numbers.get(node),
            members.precisions.get(node),
            None if node in numbers else reasons.get(node, _NO_REASON),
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
    for border in filter(_has_known_cost, run.borders):
        candidates = _candidate_tensors(border, graph, members, names)
        tensors = [
            crossing.tensor
            for crossing in crossed
            if crossing.tensor in candidates and crossing.direction == border.direction
        ]
        if len(tensors) == 1:
            costs[tensors[0]] = wording.cost(border)
    return PlacedGraph(graph, placements, costs, times)


def _candidate_tensors(border: Border, graph: Graph, members: Members, names: Names) -> set[str]:
    """Return the model's tensors that a border of the engine may stand for.

    A border that is named after a copy may be any input, or any output, of the copy's layer. One
    that is named after a tensor may also be the output of a reader that TensorRT removed.
    """
    if copy := parse_copy_name(border.name):
        layer_nodes = members.subgraphs.get(copy.layer) or names.nodes_in(copy.layer)
        nodes = [graph.named[name] for name in layer_nodes]
        if copy.side == "input":
            return {tensor for node in nodes for tensor in node.inputs}
        return {tensor for node in nodes for tensor in node.outputs}
    erased = (node for node in graph.readers.get(border.name, ()) if node.op in ERASABLE)
    return {border.name, *(tensor for node in erased for tensor in node.outputs)}


def _has_known_cost(border: Border) -> bool:
    return border.ms is not None or not border.copied


def _placed_engine(run: Run, classified: ClassifiedRun) -> PlacedGraph | None:
    """Return the engine's own layers as a graph, or `None` if no file gives their tensors.

    Copies are left out: a copy's input and output count as one tensor.
    """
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
    inputs = tuple(tensor for tensor in tensors if tensor not in written)
    outputs = tuple(tensor for tensor in tensors if tensor not in read)
    numbers = {name: number for number, name in enumerate(classified.subgraphs.names, 1)}
    warned = Names({layer: layer for cause in run.causes for layer in cause.layers})
    reasons = _reasons(run, warned)

    def placement(name: str) -> NodePlacement:
        if name in numbers:
            return NodePlacement(numbers[name], precisions[name])
        reason = next(map(reasons.get, warned.nodes_in(name)), None)
        return NodePlacement(None, precisions[name], reason or _NO_REASON)

    placements = {name: placement(name) for name in nodes}
    costs = {border.name: wording.cost(border) for border in run.borders if _has_known_cost(border)}
    times = {row.name: row.ms for row in classified.rows}
    return PlacedGraph(
        Graph(tuple(nodes.values()), tensors, inputs, outputs, 0), placements, costs, times
    )


def _reasons(run: Run, names: Names) -> Mapping[str, str]:
    """Return the reason for which each node fell back to the GPU, leaving out constants."""
    causes = (cause for cause in run.causes if not cause.harmless)
    return {
        node: cause.reason
        for cause in causes
        for layer in cause.layers
        for node in names.nodes_in(layer)
    }
