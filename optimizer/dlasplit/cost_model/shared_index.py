"""One numbering for all forms of a model, so that an engine of one tells of them all."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from dlasplit.cost_model.graph import Assignment, CostGraph, Indices
from dlasplit_spaces.plan import CHOICES, Choice, Plan
from dlasplit_spaces.space.records import SearchSpace

SharedAssignment = Mapping[int, int]
"""A seating, by the groups' shared numbers."""


class SharedIndex:
    """A group or tensor that a rewrite has left alone has the same number in both forms."""

    def __init__(self, space: SearchSpace) -> None:
        self.space = space
        self.layouts = [CostGraph(variant) for variant in space.variants]
        groups: dict[Hashable, int] = {}
        items: dict[Hashable, int] = {}
        self.groups: dict[CostGraph, list[int]] = {}
        self.items: dict[CostGraph, Indices] = {}
        for layout in self.layouts:
            keys = [tuple((n.name, n.inputs, n.macs) for n in nodes) for nodes in layout.nodes]
            own = self.groups[layout] = _numbered(keys, groups)
            tensors = layout.space.graph.tensors
            links = [(link.tensor, tensors[link.tensor].shape) for link in layout.links]
            layers = [(group, choice) for group in own for choice in range(len(CHOICES))]
            conversions = [(link, pair) for link in links for pair in range(len(CHOICES) ** 2)]
            self.items[layout] = np.array(_numbered([*layers, *conversions, "launch"], items))
        self.size = len(items)
        self.names = {
            number: group.name
            for layout in self.layouts
            for number, group in zip(self.groups[layout], layout.space.groups, strict=True)
        }

    def layout_of(self, plan: Plan) -> CostGraph:
        return self.layouts[self.space.variant_of(plan).number]

    def shared(self, layout: CostGraph, assignment: Assignment) -> SharedAssignment:
        return dict(zip(self.groups[layout], assignment, strict=True))

    def seats(self, plan: Plan, placement: Mapping[str, Choice]) -> SharedAssignment:
        """Of a plan's own choices, or of those that its engine got."""
        layout = self.layout_of(plan)
        return self.shared(layout, layout.assignment(placement))


def _numbered(keys: Iterable[Hashable], known: dict[Hashable, int]) -> list[int]:
    return [known.setdefault(key, len(known)) for key in keys]
