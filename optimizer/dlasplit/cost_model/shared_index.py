"""One numbering of groups and cost terms for all variants of a model.

A group or tensor that a rewrite has left alone has the same number in every variant, so an engine
of one variant is an observation of the others too.
"""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from dlasplit.cost_model.graph import Assignment, CostGraph, Indices
from dlasplit_spaces.plan import CHOICES, Choice, Plan
from dlasplit_spaces.space.records import SearchSpace

SharedAssignment = Mapping[int, int]
"""An assignment whose keys are the groups' shared numbers."""


class SharedIndex:
    """The cost graph of each variant, with the shared numbers of its groups and terms."""

    def __init__(self, space: SearchSpace) -> None:
        self.space = space
        self.cost_graphs = [CostGraph(variant) for variant in space.variants]

        self.groups: dict[CostGraph, list[int]] = {}
        """For each cost graph, the shared number of each of its groups."""

        self.terms: dict[CostGraph, Indices] = {}
        """For each cost graph, the shared number of each of its cost terms."""

        self.group_names: dict[int, str] = {}

        known_groups: dict[Hashable, int] = {}
        known_terms: dict[Hashable, int] = {}
        for cost_graph in self.cost_graphs:
            groups = self.groups[cost_graph] = _number(_group_keys(cost_graph), known_groups)
            self.terms[cost_graph] = np.array(_number(_term_keys(cost_graph, groups), known_terms))
            for number, group in zip(groups, cost_graph.space.groups, strict=True):
                self.group_names[number] = group.name

    def cost_graph_of(self, plan: Plan) -> CostGraph:
        return self.cost_graphs[self.space.variant_of(plan).number]

    def to_shared(self, cost_graph: CostGraph, assignment: Assignment) -> SharedAssignment:
        return dict(zip(self.groups[cost_graph], assignment, strict=True))

    def shared_assignment(self, plan: Plan, placement: Mapping[str, Choice]) -> SharedAssignment:
        """Return the shared assignment for a placement: the plan's own, or what its engine got."""
        cost_graph = self.cost_graph_of(plan)
        return self.to_shared(cost_graph, cost_graph.assignment(placement))


def _group_keys(cost_graph: CostGraph) -> list[Hashable]:
    return [
        tuple((node.name, node.inputs, node.macs) for node in nodes)
        for nodes in cost_graph.group_nodes
    ]


def _term_keys(cost_graph: CostGraph, groups: Iterable[int]) -> list[Hashable]:
    tensors = cost_graph.space.graph.tensors
    edges = [(edge.tensor, tensors[edge.tensor].shape) for edge in cost_graph.edges]
    layers = [(group, choice) for group in groups for choice in range(len(CHOICES))]
    conversions = [(edge, pair) for edge in edges for pair in range(len(CHOICES) ** 2)]
    return [*layers, *conversions, "launch"]


def _number(keys: Iterable[Hashable], known: dict[Hashable, int]) -> list[int]:
    """Return each key's number in `known`, to which a new key is added with the next number."""
    return [known.setdefault(key, len(known)) for key in keys]
