"""Placing an inspected run on a graph: that of the user's model, or that of the engine itself."""

import re
from collections.abc import Mapping, Sequence

from dlasplit.explain import wording
from dlasplit.explain.inspect.classify import ClassifiedRun
from dlasplit.explain.inspect.members import Members, names_of
from dlasplit.explain.inspect.model_borders import copied_tensors
from dlasplit.explain.records import Border, Run
from dlasplit.pages.placed import Copy, NodePlacement, PlacedGraph, Reason
from dlasplit_spaces.graph.partition import Crossing, crossings
from dlasplit_spaces.graph.records import Graph, Node, Tensor
from dlasplit_spaces.plan import Precision
from dlasplit_workers.parsers.layers import EngineLayer, precision_in
from dlasplit_workers.parsers.names import Names, parse_copy_name
from dlasplit_workers.parsers.placement import ERASABLE

_NO_REASON = Reason("the files give no reason")


def placed_model(
    run: Run, classified: ClassifiedRun, graph: Graph, members: Members
) -> PlacedGraph:
    """Return the user's model with the placement and the times of the run."""
    names = names_of(graph)
    numbers = {
        node: number for number, nodes in enumerate(members.subgraphs.values(), 1) for node in nodes
    }
    reasons = _reasons(run, names)
    precisions = {**_logged_precisions(classified, names), **members.precisions}
    only_precision = _only_dla_precision(classified)

    def placement(node: str) -> NodePlacement:
        if node in numbers:
            return NodePlacement(numbers[node], precisions.get(node, only_precision))
        return NodePlacement(None, precisions.get(node), reasons.get(node, _NO_REASON))

    def nodes_of(layer: str) -> Sequence[str]:
        return members.subgraphs.get(layer) or names.nodes_in(members.concats.get(layer, layer))

    times: dict[str, float] = {}
    for row in classified.rows:
        if row.kind in ("gpu", "dla") and (nodes := nodes_of(row.name)):
            times[nodes[0]] = times.get(nodes[0], 0) + row.ms
    crossed = crossings(graph, numbers)

    def tensors_of(border: Border) -> tuple[str, ...]:
        if copy := parse_copy_name(border.name):
            nodes, is_on_gpu = nodes_of(copy.layer), copy.layer not in members.subgraphs
            numbered = copied_tensors(copy, nodes, graph, is_numbered=is_on_gpu)
            ends = copied_tensors(copy, nodes, graph, is_numbered=False)
            return _crossing(numbered, border, crossed) or _crossing(ends, border, crossed)
        # The engine may name a tensor whose reader TensorRT removed, in place of that one's output.
        erased = (node for node in graph.readers.get(border.name, ()) if node.op in ERASABLE)
        aliases = [tensor for node in erased for tensor in node.outputs]
        return _crossing([border.name], border, crossed) or _crossing(aliases, border, crossed)

    return PlacedGraph(
        graph,
        {node: placement(node) for node in graph.named},
        times,
        copies=[Copy(b.name, b.ms, tensors_of(b), b) for b in run.borders if b.copied],
        shared={tensor for b in run.borders if not b.copied for tensor in tensors_of(b)},
        precisions=_dla_tensor_precisions(classified.layers),
    )


def placed_engine(run: Run, classified: ClassifiedRun) -> PlacedGraph | None:
    """Return the engine's own layers as a graph, or `None` if no file gives their tensors."""
    layers: dict[str, EngineLayer] = {}
    for layer in classified.layers:
        if layer.inputs and not layer.is_reformat:
            layers.setdefault(layer.name, layer)
    if not layers:
        return None
    graph = _graph_of(list(layers.values()), _originals(classified.layers))
    numbers = {name: number for number, name in enumerate(classified.subgraphs.names, 1)}
    warned = Names({layer: layer for cause in run.causes for layer in cause.layers})
    reasons = _reasons(run, warned)

    def placement(layer: EngineLayer) -> NodePlacement:
        precision = layer.inputs[0].precision
        if layer.name in numbers:
            return NodePlacement(numbers[layer.name], precision)
        reason = next(map(reasons.get, warned.nodes_in(layer.name)), None)
        return NodePlacement(None, precision, reason or _NO_REASON)

    crossed = crossings(graph, numbers)
    return PlacedGraph(
        graph,
        {name: placement(layer) for name, layer in layers.items()},
        {row.name: row.ms for row in classified.rows},
        copies=[
            Copy(b.name, b.ms, _crossing([b.name], b, crossed), b) for b in run.borders if b.copied
        ],
        shared={border.name for border in run.borders if not border.copied},
        precisions=_dla_tensor_precisions(classified.layers),
    )


def _crossing(
    tensors: Sequence[str], border: Border, crossed: Sequence[Crossing]
) -> tuple[str, ...]:
    """Return those of the tensors that cross in the same direction as the border."""
    wanted = {(tensor, border.direction) for tensor in tensors}
    return tuple(tensor for tensor, direction, _ in crossed if (tensor, direction) in wanted)


def _originals(layers: Sequence[EngineLayer]) -> dict[str, str]:
    """Return the tensor that each of the builder's private copies stands for, by its name."""
    originals = {}
    for layer in layers:
        if layer.is_reformat and layer.inputs and layer.outputs:
            ends = layer.inputs[0].tensor, layer.outputs[0].tensor
            private, public = ends if ends[0].startswith("Reformatted ") else ends[::-1]
            originals[private] = public
    return originals


def _graph_of(layers: Sequence[EngineLayer], originals: Mapping[str, str]) -> Graph:
    """Return a graph with a node for each layer. A tensor and its copies count as one."""
    tensors: dict[str, Tensor] = {}
    nodes = []
    for layer in layers:
        ports = layer.inputs + layer.outputs
        named = tuple(originals.get(port.tensor, port.tensor) for port in ports)
        tensors.update(zip(named, (Tensor(port.shape) for port in ports), strict=True))
        reads, writes = named[: len(layer.inputs)], named[len(layer.inputs) :]
        nodes.append(Node(layer.name, f"{layer.kind} layer", reads, writes))
    written = {tensor for node in nodes for tensor in node.outputs}
    read = {tensor for node in nodes for tensor in node.inputs}
    inputs = tuple(tensor for tensor in tensors if tensor not in written)
    outputs = tuple(tensor for tensor in tensors if tensor not in read)
    return Graph(tuple(nodes), tensors, inputs, outputs, 0)


def _dla_tensor_precisions(layers: Sequence[EngineLayer]) -> dict[str, Precision]:
    """Return the precision in which the DLA reads or writes each tensor, by the layer file."""
    originals = _originals(layers)
    ports = (port for layer in layers if layer.on_dla for port in layer.inputs + layer.outputs)
    return {originals.get(p.tensor, p.tensor): p.precision for p in ports if p.precision}


def _logged_precisions(classified: ClassifiedRun, names: Names) -> dict[str, Precision]:
    """Return the precisions that a verbose log gives to the nodes inside DLA subgraphs."""
    return {
        node: precision
        for block in classified.log.dla_blocks.values()
        for layer, precision in block.items()
        for node in names.nodes_in(layer)
        if precision
    }


def _only_dla_precision(classified: ClassifiedRun) -> Precision | None:
    """Return FP16 or INT8 if the build allowed just one of them, since the DLA has no third.

    The flags of a run that only loads an engine say nothing about how it was built.
    """
    facts = classified.source.facts
    allowed = set(re.findall("FP16|INT8", facts.get("precision", "")))
    is_settled = len(allowed) == 1 and not facts.get("loaded_engine")
    return precision_in(allowed.pop()) if is_settled else None


def _reasons(run: Run, names: Names) -> dict[str, Reason]:
    """Return the reason for which each node fell back to the GPU, leaving out constants."""
    return {
        node: Reason(cause.reason, wording.fix(cause))
        for cause in run.causes
        if not cause.harmless
        for layer in cause.layers
        for node in names.nodes_in(layer)
    }
