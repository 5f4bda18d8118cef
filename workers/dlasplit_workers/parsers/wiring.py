"""Relating an engine's layers to the tensors and nodes of the model's graph."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dlasplit_spaces.graph.records import Graph
from dlasplit_workers.parsers.layers import EngineLayer, LayerPort
from dlasplit_workers.parsers.names import Names, by_kernel_spelling


@dataclass(frozen=True, kw_only=True)
class Origins:
    """What the nodes and tensors of a typed model stand for in the graph."""

    nodes: Mapping[str, str] = field(default_factory=dict)
    """The graph's node behind each node that does some of the model's work."""

    conversions: Mapping[str, str] = field(default_factory=dict)
    """The graph's tensor that each added Cast or Q/DQ node converts."""

    tensors: Mapping[str, str] = field(default_factory=dict)
    """The graph's tensor behind each one that was added."""

    def of_layers(self, owners: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
        """Split the layers' `owners` into the graph's nodes, and the tensors that are converted."""
        added = self.conversions
        return (
            {
                name: self.nodes.get(node, node)
                for name, node in owners.items()
                if node not in added
            },
            {name: added[node] for name, node in owners.items() if node in added},
        )


class Wiring:
    """An engine's layers, with the means to find the graph's tensors and nodes behind each."""

    def __init__(
        self,
        graph: Graph,
        names: Names,
        layers: Sequence[EngineLayer],
        conversions: Names | None = None,
        added_tensors: Mapping[str, str] | None = None,
    ) -> None:
        """For a typed model, the last two give the graph's tensor behind each layer and tensor."""
        self.graph = graph
        self.names = names
        self.layers = layers
        self._conversions = conversions or Names({})
        own = {name: name for name in graph.tensors} | dict(added_tensors or {})
        self._originals = dict(own)  # and a kernel's spelling, and a reformat's private copy
        if any(layer.is_kernel for layer in layers):
            spelled = {spelling: own[name] for spelling, name in by_kernel_spelling(own).items()}
            self._originals = spelled | own
        for layer in layers:
            touched = [port.tensor for port in layer.inputs + layer.outputs]
            known = [own[tensor] for tensor in touched if tensor in own]
            if layer.is_reformat and known:
                self._originals.update((name, known[0]) for name in touched if name not in own)

    def tensors(self, ports: Iterable[LayerPort]) -> list[str]:
        """Return the graph's tensors behind these ports, without those that the builder added."""
        return [self._originals[port.tensor] for port in ports if port.tensor in self._originals]

    def converted_by(self, layer: EngineLayer) -> str | None:
        """Return the tensor that a layer converts, if it has only added Cast or Q/DQ nodes."""
        if layer.on_dla or layer.is_reformat or self.named_by(layer):
            return None
        found = self._conversions.nodes_in(layer.name) + self._conversions.nodes_in(layer.metadata)
        return found[0] if found else None

    def named_by(self, layer: EngineLayer) -> tuple[str, ...]:
        """Return the nodes in a layer's name and metadata.

        A reformat has none, since it is only named after a neighbour.
        """
        if layer.is_reformat:
            return ()
        nodes = self.names.nodes_in(layer.name) + self.names.nodes_in(layer.metadata)
        return tuple(dict.fromkeys(nodes))

    @property
    def gpu_layers(self) -> int:
        """The number of layers that run on the GPU. One of the kind NoOp runs nothing."""
        return sum(not layer.on_dla and layer.kind != "NoOp" for layer in self.layers)

    @cached_property
    def dla_ends(self) -> frozenset[str]:
        """The nodes that give a DLA subgraph its name, or that write one of its outputs."""
        subgraphs, producer = [layer for layer in self.layers if layer.on_dla], self.graph.producer
        written = (tensor for layer in subgraphs for tensor in self.tensors(layer.outputs))
        named = (node for layer in subgraphs for node in self.named_by(layer))
        return frozenset((*named, *(producer[t].name for t in written if t in producer)))

    def enclosed_by(self, layer: EngineLayer, excluded: Container[str]) -> set[str]:
        """Return the nodes between a subgraph's inputs and outputs, avoiding those `excluded`."""
        producer, inputs = self.graph.producer, set(self.tensors(layer.inputs))
        pending = [producer[t].name for t in self.tensors(layer.outputs) if t in producer]
        pending += self.named_by(layer)
        found: set[str] = set()
        while pending:
            if (name := pending.pop()) not in found and name not in excluded:
                found.add(name)
                read = self.graph.activations(self.graph.named[name])
                pending += (producer[t].name for t in read if t in producer and t not in inputs)
        return found
