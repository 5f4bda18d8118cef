"""One numbering for all forms of a model, so that an engine of one tells of them all."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from dlasplit.cost_model.graph import Indices, Layout, Seating
from dlasplit_spaces.plan import CHOICES, Choice, Plan
from dlasplit_spaces.space.records import SearchSpace

Seats = Mapping[int, int]
"""A seating, by the groups' shared numbers."""


class Atlas:
    """A group or tensor that a rewrite has left alone has the same number in both forms."""

    def __init__(self, space: SearchSpace) -> None:
        self.space = space
        self.layouts = [Layout(form) for form in space.forms]
        groups: dict[Hashable, int] = {}
        items: dict[Hashable, int] = {}
        self.groups: dict[Layout, list[int]] = {}
        self.items: dict[Layout, Indices] = {}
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

    def layout_of(self, plan: Plan) -> Layout:
        return self.layouts[self.space.form_of(plan).number]

    def shared(self, layout: Layout, seating: Seating) -> Seats:
        return dict(zip(self.groups[layout], seating, strict=True))

    def seats(self, plan: Plan, placement: Mapping[str, Choice]) -> Seats:
        """Of a plan's own choices, or of those that its engine got."""
        layout = self.layout_of(plan)
        return self.shared(layout, layout.seating(placement))


def _numbered(keys: Iterable[Hashable], known: dict[Hashable, int]) -> list[int]:
    return [known.setdefault(key, len(known)) for key in keys]
