"""Matching the nodes of two exports of one network, whose names may differ or mislead.

PyTorch's default exporter numbers its nodes, so `node_Conv_291` can be another convolution in the
next export. A node is therefore known by the chain of weighted layers that leads to it from the
inputs, and by the chain that leads from it to the outputs. These chains hold no tensor shapes and
no reshapes, so they are the same at another input size and under another exporter.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import Plan

_SAME_WORK = {"GlobalAveragePool": "ReduceMean", "Flatten": "Reshape", "MatMul": "Gemm"}


class _Chain(NamedTuple):
    """The longest path of weighted layers to a node, as its length and a number for its layers."""

    length: int
    number: int


class _Traits(NamedTuple):
    """The properties of a node by which it is matched with a node of the other graph."""

    op: str
    upstream: _Chain
    downstream: _Chain
    name: str
    module: str


_KEYS: tuple[Callable[[_Traits], Hashable | None], ...] = (
    lambda node: (node.upstream, node.downstream, node.module) if node.module else None,
    lambda node: (node.upstream, node.downstream, node.name),
    lambda node: (node.upstream, node.downstream),
    # The following keys match what is left where layers were added, removed or resized.
    lambda node: node.module or None,
    lambda node: (node.upstream, node.name),
    lambda node: node.upstream,
    lambda node: node.downstream,
    lambda node: node.name,
)
"""The keys to match by, strictest first. Nodes that share a key are paired in graph order."""


class Counterparts:
    """A map from the node and tensor names of `old` to those of their matches in `new`."""

    def __init__(self, old: Graph, new: Graph) -> None:
        self.nodes = _match_nodes(old, new)
        self.tensors = dict(zip(old.inputs, new.inputs, strict=False))
        for ours, theirs in self.nodes.items():
            outputs = old.named[ours].outputs, new.named[theirs].outputs
            self.tensors.update(zip(*outputs, strict=False))

    def translate(self, plan: Plan) -> Plan:
        """Return a plan of `old` in the names of `new`. It lacks the nodes that `old` lacks."""
        layers = {self.nodes[name]: plan.layers[name] for name in self.nodes}
        io = tuple(
            replace(port, tensor=self.tensors.get(port.tensor, port.tensor))
            for port in plan.options.io
        )
        return replace(plan, layers=layers, options=replace(plan.options, io=io))


def _match_nodes(old: Graph, new: Graph) -> dict[str, str]:
    numbers: dict[Hashable, int] = {}
    left_old, left_new = _traits(old, numbers), _traits(new, numbers)
    matches: dict[str, str] = {}
    for key_of in _KEYS:
        waiting: dict[Hashable, list[str]] = {}
        for node in reversed(left_new.values()):
            if (key := key_of(node)) is not None:
                waiting.setdefault((node.op, key), []).append(node.name)
        for node in list(left_old.values()):
            if candidates := waiting.get((node.op, key_of(node))):
                matches[node.name] = candidates.pop()
                del left_old[node.name], left_new[matches[node.name]]
    return matches


def _traits(graph: Graph, numbers: dict[Hashable, int]) -> dict[str, _Traits]:
    """Return the traits of each node by name.

    `numbers` is shared between two graphs, so that equal chains get the same number in both.
    """

    def chains(
        order: Iterable[Node], before: Callable[[Node], Iterable[Node]]
    ) -> dict[str, _Chain]:
        found: dict[str, _Chain] = {}
        for node in order:
            chain = max((found[other.name] for other in before(node)), default=_Chain(0, -1))
            if node.macs and graph.weights(node):
                key = chain, _layer_signature(graph, node)
                chain = _Chain(chain.length + 1, numbers.setdefault(key, len(numbers)))
            found[node.name] = chain
        return found

    def producers(node: Node) -> Iterable[Node]:
        return (graph.producer[name] for name in node.inputs if name in graph.producer)

    def readers(node: Node) -> Iterable[Node]:
        return (reader for name in node.outputs for reader in graph.readers[name])

    upstream, downstream = chains(graph.nodes, producers), chains(reversed(graph.nodes), readers)
    return {
        node.name: _Traits(
            _SAME_WORK.get(node.op, node.op),
            upstream[node.name],
            downstream[node.name],
            node.name,
            node.module,
        )
        for node in graph.nodes
    }


def _layer_signature(graph: Graph, node: Node) -> Hashable:
    """Return the operator and its weights' sizes, sorted because weights may be transposed."""
    return _SAME_WORK.get(node.op, node.op), *sorted(graph.tensors[node.inputs[1]].shape or ())
