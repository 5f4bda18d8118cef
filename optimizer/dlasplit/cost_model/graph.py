"""A search space as the cost model sees it: groups, the tensors between them, and items of cost.

An item is one thing that takes time: a group under one choice, the conversion of a tensor from one
choice to another, or the launch of a DLA subgraph. Costs are arrays with an entry for each item.
"""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlasplit_spaces.plan import CHOICES, Choice
from dlasplit_spaces.space.records import SearchSpace

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

Assignment = tuple[int, ...]
"""Where each group really runs, as an index into `CHOICES`."""

Part = Literal["latency", "gpu-time", "transfer"]

ON_DLA = tuple(choice.device == "dla" for choice in CHOICES)

_OUTSIDE = CHOICES.index(Choice("gpu", "fp32"))
_WIDTH = len(CHOICES)


class Edge(NamedTuple):
    """A tensor that leaves its group."""

    tensor: str
    writer: int
    readers: tuple[int, ...]


class CostGraph:
    def __init__(self, space: SearchSpace) -> None:
        self.space = space
        graph = space.graph
        self.nodes = [[graph.named[name] for name in group.nodes] for group in space.groups]
        self.group_of = {node.name: at for at, nodes in enumerate(self.nodes) for node in nodes}
        self.shares = np.array([graph.share(nodes) for nodes in self.nodes])

        self.outside = len(self.nodes)
        """The caller, as a group after the last: it writes the inputs and reads the outputs."""

        self.links = self._links()
        self._first_conversion = self.outside * _WIDTH
        self.launch = self._first_conversion + len(self.links) * _WIDTH**2
        self.size = self.launch + 1
        self.parts = self._parts()
        self._mains = [max(nodes, key=lambda node: node.macs).name for nodes in self.nodes]

    def layer(self, group: int, choice: int) -> int:
        return group * _WIDTH + choice

    def layers(self, assignment: Assignment) -> list[int]:
        return [self.layer(group, choice) for group, choice in enumerate(assignment)]

    def is_layer(self, item: int) -> bool:
        return item < self._first_conversion

    def conversion(self, link: int, written: int, read: int) -> int:
        return self._first_conversion + (link * _WIDTH + written) * _WIDTH + read

    def assignment(self, placement: Mapping[str, Choice]) -> Assignment:
        """A group that the builder has split counts as where most of its arithmetic is."""
        return tuple(CHOICES.index(placement[name]) for name in self._mains)

    def conversions(self, assignment: Assignment) -> list[tuple[int, int, int]]:
        """Each link with its two choices. It is paid once, however many groups read it."""
        seats = (*assignment, _OUTSIDE)
        return [
            (at, seats[link.writer], read)
            for at, link in enumerate(self.links)
            for read in sorted({seats[reader] for reader in link.readers} - {seats[link.writer]})
        ]

    def items(self, assignment: Assignment, subgraphs: int) -> Indices:
        """All that an engine pays for, with the launch once for each subgraph."""
        conversions = [self.conversion(*one) for one in self.conversions(assignment)]
        return np.array(self.layers(assignment) + conversions + [self.launch] * subgraphs)

    def dla_ends(self) -> list[int]:
        """The conversions that the DLA's own formats spare the model's inputs and outputs."""
        ends, tensors = list[int](), self.space.graph.tensors
        on_dla = [choice for choice in range(_WIDTH) if ON_DLA[choice]]
        for at, link in enumerate(self.links):
            for choice in on_dla if len(tensors[link.tensor].shape or ()) == 4 else ():
                if link.writer == self.outside:
                    ends.append(self.conversion(at, _OUTSIDE, choice))
                elif self.outside in link.readers:
                    ends.append(self.conversion(at, choice, _OUTSIDE))
        return ends

    def share(self, assignment: Assignment) -> float:
        return float(self.shares @ np.take(ON_DLA, assignment))

    def with_outside(self, options: Sequence[Sequence[int]]) -> list[Sequence[int]]:
        return [*options, [_OUTSIDE]]

    def _links(self) -> list[Edge]:
        graph, links = self.space.graph, []
        for tensor in (*graph.inputs, *graph.producer):
            node = graph.producer.get(tensor)
            writer = self.group_of[node.name] if node else self.outside
            readers = {self.group_of[reader.name] for reader in graph.readers.get(tensor, ())}
            if tensor in graph.outputs:
                readers.add(self.outside)
            if others := sorted(readers - {writer}):
                links.append(Edge(tensor, writer, tuple(others)))
        return links

    def _parts(self) -> Mapping[Part, Floats]:
        """For each figure, 1 where an item counts toward it."""
        on_dla = np.array(ON_DLA)

        def spread(layer: NDArray[np.bool], conversion: NDArray[np.bool]) -> Floats:
            pieces = np.tile(layer, self.outside), np.tile(conversion.ravel(), len(self.links)), [0]
            return np.concatenate(pieces, dtype=float)

        return {
            "latency": np.ones(self.size),
            "gpu-time": spread(~on_dla, ~(on_dla & on_dla[:, None])),
            "transfer": spread(np.zeros_like(on_dla), on_dla != on_dla[:, None]),
        }
