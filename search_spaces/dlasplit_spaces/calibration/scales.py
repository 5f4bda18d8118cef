"""Completing a set of INT8 scales with those that follow from the graph, without guessing."""

from collections.abc import Iterator, Mapping, Sequence

from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.targets import MOST_CAPABLE
from dlasplit_spaces.graph.fusion import SHUFFLES
from dlasplit_spaces.graph.records import Graph, Node

_BOUNDED = frozenset({"Sigmoid", "Softmax", "Tanh", "HardSigmoid"})
_SELECTING = SHUFFLES | {"Relu", "MaxPool", "Concat", "Slice", "Split", "GlobalMaxPool"}
_AVERAGING = frozenset({"AveragePool", "GlobalAveragePool", "ReduceMean"})
_FP16_MOST = 65504


def derived(graph: Graph, scales: Mapping[str, float]) -> dict[str, float]:
    """Return the scales with those added that follow from bounds which hold for any input.

    For example, a pool's result is no larger than its source, and a Sigmoid's is at most 1.
    """
    found = dict(scales)
    for node in reversed(graph.nodes):
        # Whatever such a node's source holds beyond its result's range, nothing ever reads.
        if node.op in SHUFFLES | {"Relu", "Concat"} and node.outputs[0] in found:
            for name in _floats(graph, graph.activations(node)):
                if graph.readers[name] == (node,) and name not in graph.outputs:
                    found.setdefault(name, found[node.outputs[0]])
    for node in graph.nodes if found else ():
        sources = _floats(graph, node.inputs)
        if node.op in _BOUNDED:
            found.setdefault(node.outputs[0], 1 / 127)
        elif node.op in _SELECTING | _AVERAGING and sources and found.keys() >= set(sources):
            for name in _floats(graph, node.outputs):
                found.setdefault(name, max(found[source] for source in sources))
    return found


def unified(graph: Graph, scales: Mapping[str, float]) -> dict[str, float]:
    """Return the scales, with tensors that must share a range on the DLA given their widest."""
    refused = refusals(graph, MOST_CAPABLE)
    sharing = {name: {name} for name in scales}
    for tied in _ties(graph, [node for node in graph.nodes if node.name not in refused]):
        together = set[str]().union(*(sharing[name] for name in tied if name in scales))
        sharing.update(dict.fromkeys(together, together))
    return {name: max(scales[other] for other in sharing[name]) for name in scales}


def overflowing(graph: Graph, peaks: Mapping[str, float]) -> set[str]:
    """Return the nodes that touch a tensor whose values on the samples were too large for FP16."""
    large = {name for name, peak in peaks.items() if peak > _FP16_MOST}
    return {
        node.name for node in graph.nodes if not large.isdisjoint((*node.inputs, *node.outputs))
    }


def _ties(graph: Graph, nodes: Sequence[Node]) -> Iterator[tuple[str, ...]]:
    """Yield each set of tensors that must share one range on the DLA."""
    for node in nodes:
        if node.op in ("Concat", "MaxPool", "AveragePool"):
            yield (*graph.activations(node), node.outputs[0])
        elif node.op in ("Add", "Sum", "Sub"):
            yield graph.activations(node)


def _floats(graph: Graph, names: Sequence[str]) -> list[str]:
    return [name for name in names if name and graph.tensors[name].is_float]
