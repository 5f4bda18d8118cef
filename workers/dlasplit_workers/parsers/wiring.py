"""Relating an engine's layers to the tensors and nodes of the model's graph."""

from collections.abc import Container, Iterable, Sequence
from functools import cached_property

from dlasplit_spaces.graph.records import Graph
from dlasplit_workers.parsers.layers import EngineLayer, LayerPort
from dlasplit_workers.parsers.names import Names, by_kernel_spelling


class Wiring:
    """An engine's layers, with the means to find the graph's tensors and nodes behind each."""

    def __init__(self, graph: Graph, names: Names, layers: Sequence[EngineLayer]) -> None:
        self.graph = graph
        self.names = names
        self.layers = layers
        self._originals: dict[str, str] = {}  # a reformat's private copy -> the graph's tensor
        if any(layer.is_kernel for layer in layers):
            self._originals.update(by_kernel_spelling(graph.tensors))  # or a kernel's spelling
        for layer in layers:
            touched = [port.tensor for port in layer.inputs + layer.outputs]
            known = [tensor for tensor in touched if tensor in graph.tensors]
            if layer.is_reformat and known:
                self._originals.update(dict.fromkeys(touched, known[0]))

    def tensors(self, ports: Iterable[LayerPort]) -> list[str]:
        """Return the graph's tensors behind these ports, without those that the builder added."""
        names = (port.tensor for port in ports)
        found = (
            name if name in self.graph.tensors else self._originals.get(name) for name in names
        )
        return [name for name in found if name]

    def named_by(self, layer: EngineLayer) -> tuple[str, ...]:
        """Return the nodes in a layer's name and metadata.

        A reformat has none, since it is only named after a neighbour.
        """
        if layer.is_reformat:
            return ()
        nodes = self.names.nodes_in(layer.name) + self.names.nodes_in(layer.metadata)
        return tuple(dict.fromkeys(nodes))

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
