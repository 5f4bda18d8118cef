"""Completing a set of INT8 scales with those that follow from the graph, without guessing."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from dlasplit_spaces.dla.rules import refusals
from dlasplit_spaces.dla.targets import MOST_CAPABLE
from dlasplit_spaces.graph.fusion import SHUFFLES
from dlasplit_spaces.graph.records import Graph, Node

LEVELS = 127
"""The number of INT8 values above zero. A tensor's range is its scale times this."""

BOUNDED = frozenset({"Sigmoid", "Softmax", "Tanh", "HardSigmoid"})
"""The operators whose results are at most 1."""

MOVING = SHUFFLES | {"MaxPool", "Concat", "Slice", "Split", "GlobalMaxPool"}
"""The operators whose results are some of their inputs' values, unchanged."""

FP16_MOST = 65504

PLACEHOLDER_SCALE = 4 / LEVELS
"""The scale of an uncalibrated tensor, in a search for timing only.

It must agree with `PLACEHOLDER_RANGE` in the runner, and a test holds the two together. Neither
module can import the other: the runner needs TensorRT, and stands alone in a bundle.
"""

_SELECTING = MOVING | {"Relu"}
_AVERAGING = frozenset({"AveragePool", "GlobalAveragePool", "ReduceMean"})


class Ranges(NamedTuple):
    """The ranges that were observed on the samples, by tensor name."""

    peaks: dict[str, float]
    """The largest magnitude that was seen."""

    limits: dict[str, float]
    """The magnitude at which INT8 is to clip."""


def float_tensors(graph: Graph) -> list[str]:
    """Return the tensors that INT8 needs a range for: the floats that are not constants."""
    return [name for name in (*graph.inputs, *graph.producer) if graph.tensors[name].is_float]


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
        if node.op in BOUNDED:
            found.setdefault(node.outputs[0], 1 / LEVELS)
        elif node.op in _SELECTING | _AVERAGING and sources and found.keys() >= set(sources):
            for name in _floats(graph, node.outputs):
                found.setdefault(name, max(found[source] for source in sources))
    return found


def unified(graph: Graph, scales: Mapping[str, float]) -> dict[str, float]:
    """Return scales that serve every plan, since they are tied around all that the DLA can run."""
    return tied_for(graph, scales, graph.named)


def tied_for(
    graph: Graph, scales: Mapping[str, float], on_dla: Collection[str]
) -> dict[str, float]:
    """Return one plan's scales: tensors that must share a range on the DLA get their widest.

    `on_dla` names the nodes that the plan asks the DLA to run in INT8. One that no DLA can run ties
    nothing. Scales that `unified` gave, as the studies of earlier releases hold, stay as they are.
    """
    sharing = tied_tensors(graph, scales, on_dla)
    return {name: max(scales[other] for other in sharing[name]) for name in scales}


def tied_tensors(
    graph: Graph, names: Collection[str], on_dla: Collection[str]
) -> dict[str, set[str]]:
    """Return, for each of some tensors, those among them with which it must share its range."""
    asked = set(on_dla) - refusals(graph, MOST_CAPABLE).keys() if on_dla else set()
    nodes = [node for node in graph.nodes if node.name in asked]
    return sharing_a_range(names, _ties(graph, nodes))


def sharing_a_range(names: Iterable[str], ties: Iterable[Sequence[str]]) -> dict[str, set[str]]:
    """Return, for each of some tensors, those among them to which a chain of ties joins it."""
    sharing = {name: {name} for name in names}
    for tied in ties:
        together = set[str]().union(*(sharing[name] for name in tied if name in sharing))
        sharing.update(dict.fromkeys(together, together))
    return sharing


def overflowing(graph: Graph, peaks: Mapping[str, float]) -> set[str]:
    """Return the nodes that touch a tensor whose values on the samples were too large for FP16."""
    large = {name for name, peak in peaks.items() if peak > FP16_MOST}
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
