"""A search space as the cost model sees it: groups, the edges between them, and cost terms.

A cost term is one thing that takes time. There are three kinds:

- a layer term is a group that runs under one choice;
- a conversion term is the copy of a tensor from one choice to another;
- the launch term is the launch of a DLA subgraph.

Terms are numbered in that order, and costs are arrays with an entry for each term.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlasplit.figures import Objective
from dlasplit_spaces.plan import CHOICES, Choice
from dlasplit_spaces.space.records import SearchSpace

Floats = NDArray[np.floating[Any]]
"""An array of floats. The large tables of posterior samples are in single precision."""

Indices = NDArray[np.intp]
Mask = NDArray[np.bool]

Assignment = tuple[int, ...]
"""The choice under which each group really runs, as an index into `CHOICES`."""

Domains = Sequence[Sequence[int]]
"""The choices that each group may take, as indices into `CHOICES`."""

ON_DLA = tuple(choice.device == "dla" for choice in CHOICES)
"""Whether each of `CHOICES` is on the DLA."""

_CALLER_CHOICE = CHOICES.index(Choice("gpu", "fp32"))
_N_CHOICES = len(CHOICES)


class Edge(NamedTuple):
    """A tensor that one group writes and other groups read."""

    tensor: str
    writer: int
    readers: tuple[int, ...]


class EdgeEnds(NamedTuple):
    """The writers and readers of all edges, as arrays of groups."""

    writers: Indices

    readers: Indices
    """The readers of the first edge, then those of the second, and so on."""

    edge_of_reader: Indices

    first_readers: Indices
    """Where each edge's readers begin."""

    @classmethod
    def of(cls, edges: Sequence[Edge]) -> "EdgeEnds":
        counts = np.array([len(edge.readers) for edge in edges], np.intp)
        return cls(
            writers=np.array([edge.writer for edge in edges], np.intp),
            readers=np.array([reader for edge in edges for reader in edge.readers], np.intp),
            edge_of_reader=np.arange(len(edges)).repeat(counts),
            first_readers=counts.cumsum() - counts,
        )


def as_mask(domains: Domains) -> Mask:
    """Return whether each group, in the rows, may take each of `CHOICES`."""
    groups = np.arange(len(domains)).repeat(list(map(len, domains)))
    allowed = np.zeros((len(domains), _N_CHOICES), bool)
    allowed[groups, list(chain.from_iterable(domains))] = True
    return allowed


class CostGraph:
    """The groups and edges of one model variant, and the numbering of its cost terms."""

    def __init__(self, space: SearchSpace) -> None:
        self.space = space
        graph = space.graph
        self.group_nodes = [[graph.named[name] for name in group.nodes] for group in space.groups]
        self.group_of = {
            node.name: group for group, nodes in enumerate(self.group_nodes) for node in nodes
        }
        self.n_groups = len(self.group_nodes)

        self.shares = np.array([graph.share(nodes) for nodes in self.group_nodes])
        """Each group's share of the model's arithmetic."""

        self.caller = self.n_groups
        """A pseudo-group after the last, which writes the model's inputs and reads its outputs."""

        self.edges = self._find_edges()
        self.edge_ends = EdgeEnds.of(self.edges)
        self.n_layer_terms = self.n_groups * _N_CHOICES
        self.launch_term = self.n_layer_terms + len(self.edges) * _N_CHOICES**2
        self.n_terms = self.launch_term + 1

        self.conversion_terms = np.arange(self.n_layer_terms, self.launch_term).reshape(
            -1, _N_CHOICES, _N_CHOICES
        )
        """Every `conversion_term`, with the edge and the two choices as the axes."""

        self.masks = self._objective_masks()
        """For each objective, 1 for the terms that count toward it and 0 for the others."""

        self._main_nodes = [
            max(nodes, key=lambda node: node.macs).name for nodes in self.group_nodes
        ]

    def layer_term(self, group: int, choice: int) -> int:
        return group * _N_CHOICES + choice

    def layer_terms(self, assignment: Assignment) -> list[int]:
        return [self.layer_term(group, choice) for group, choice in enumerate(assignment)]

    def is_layer_term(self, term: int) -> bool:
        return term < self.n_layer_terms

    def conversion_term(self, edge: int, written: int, read: int) -> int:
        """Return the term for copying an edge's tensor from the choice `written` to `read`."""
        return self.n_layer_terms + (edge * _N_CHOICES + written) * _N_CHOICES + read

    def assignment(self, placement: Mapping[str, Choice]) -> Assignment:
        """Return the assignment of groups that a placement of nodes amounts to.

        A group that the builder has split gets the choice of its node with the most arithmetic.
        """
        return tuple(CHOICES.index(placement[name]) for name in self._main_nodes)

    def conversions(self, assignment: Assignment) -> list[tuple[int, int, int]]:
        """Return the copies that an assignment needs, as (edge, written choice, read choice)."""
        _, *columns = self._conversions(np.array([assignment]))
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def paid_terms(self, assignments: Indices) -> tuple[Indices, Indices]:
        """Return the layer and conversion terms of many assignments, which are the rows.

        The result pairs the number of a row with each term that it pays for.
        """
        layers = np.arange(self.n_groups) * _N_CHOICES + assignments
        rows, edges, written, read = self._conversions(assignments)
        copies = self.conversion_terms[edges, written, read]
        layer_rows = np.repeat(np.arange(len(assignments)), self.n_groups)
        return np.concatenate([layer_rows, rows]), np.concatenate([layers.ravel(), copies])

    def terms(self, assignment: Assignment, subgraphs: int) -> Indices:
        """Return the terms that an engine pays for, with the launch term once for each subgraph."""
        conversions = [self.conversion_term(*copy) for copy in self.conversions(assignment)]
        return np.array(self.layer_terms(assignment) + conversions + [self.launch_term] * subgraphs)

    def dla_io_terms(self) -> list[int]:
        """Return the conversions of inputs and outputs that the DLA's native formats would save."""
        terms = []
        dla_choices = [choice for choice in range(_N_CHOICES) if ON_DLA[choice]]
        for index, edge in enumerate(self.edges):
            if len(self.space.graph.tensors[edge.tensor].shape or ()) != 4:
                continue
            for choice in dla_choices:
                if edge.writer == self.caller:
                    terms.append(self.conversion_term(index, _CALLER_CHOICE, choice))
                elif self.caller in edge.readers:
                    terms.append(self.conversion_term(index, choice, _CALLER_CHOICE))
        return terms

    def dla_share(self, assignment: Assignment) -> float:
        return float(self.shares @ np.take(ON_DLA, assignment))

    def with_caller(self, allowed: Mask) -> Mask:
        """Return the groups' allowed choices and then the caller's, which is FP32 on the GPU."""
        return np.vstack([allowed, as_mask([[_CALLER_CHOICE]])])

    def _conversions(self, assignments: Indices) -> tuple[Indices, Indices, Indices, Indices]:
        """Return the row, edge, written choice and read choice of every copy in many assignments.

        A copy is made once, however many groups read it.
        """
        ends, of_caller = self.edge_ends, np.full(len(assignments), _CALLER_CHOICE, np.uint8)
        choices = np.vstack([assignments.T.astype(np.uint8, order="C"), of_caller])
        written, read = choices[ends.writers[ends.edge_of_reader]], choices[ends.readers]
        readers, rows = np.divmod(np.flatnonzero(written != read), len(assignments))
        shape = len(assignments), len(self.edges), _N_CHOICES
        wanted = rows, ends.edge_of_reader[readers], read[readers, rows]
        copies = np.sort(np.ravel_multi_index(wanted, shape))
        rows, edges, read = np.unravel_index(copies[np.diff(copies, prepend=-1) > 0], shape)
        return rows, edges, choices[ends.writers[edges], rows].astype(np.intp), read

    def _find_edges(self) -> list[Edge]:
        graph, edges = self.space.graph, []
        has_conversions = not self.space.options.dla_only  # of the inputs and the outputs
        for tensor in (*graph.inputs, *graph.producer):
            node = graph.producer.get(tensor)
            writer = self.group_of[node.name] if node else self.caller
            readers = {self.group_of[reader.name] for reader in graph.readers.get(tensor, ())}
            if tensor in graph.outputs and has_conversions:
                readers.add(self.caller)
            if (others := sorted(readers - {writer})) and (node or has_conversions):
                edges.append(Edge(tensor, writer, tuple(others)))
        return edges

    def _objective_masks(self) -> Mapping[Objective, Floats]:
        def mask(layers: Mask, conversions: Mask) -> Floats:
            """Repeat a mask of choices for each group, and one of their pairs for each edge."""
            of_layers = np.tile(layers, self.n_groups)
            of_conversions = np.tile(conversions.ravel(), len(self.edges))
            return np.concatenate((of_layers, of_conversions, [0]), dtype=float)

        on_dla = np.array(ON_DLA)
        within_dla = on_dla & on_dla[:, None]
        between_devices = on_dla != on_dla[:, None]
        return {
            "latency": np.ones(self.n_terms),
            "gpu-time": mask(~on_dla, ~within_dla),
            "transfer": mask(np.zeros_like(on_dla), between_devices),
        }
