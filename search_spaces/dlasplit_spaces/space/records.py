"""A search space, and the passage between its parameters and plans."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import (
    BYTES_PER_ELEMENT,
    CHOICE_NAMED,
    BuildOptions,
    Choice,
    Device,
    Plan,
    Precision,
)

Params = Mapping[str, str]
"""A point of the space: a choice in text form for each group that has more than one."""


@dataclass(frozen=True)
class Pin:
    """What the user allows a node. `None` leaves that part open."""

    devices: tuple[Device, ...] | None = None
    precisions: tuple[Precision, ...] | None = None

    def admits(self, actual: Choice) -> bool:
        """Whether a node that ran so keeps the pin. More precision than asked does no harm."""
        least = min((BYTES_PER_ELEMENT[p] for p in self.precisions or ()), default=0)
        on_device = self.devices is None or actual.device in self.devices
        return on_device and BYTES_PER_ELEMENT[actual.precision] >= least


@dataclass(frozen=True)
class Group:
    """Nodes that get one choice. It is named after the first of them."""

    nodes: tuple[str, ...]
    choices: tuple[Choice, ...]

    @property
    def name(self) -> str:
        return self.nodes[0]

    def nearest(self, wanted: Choice) -> Choice:
        """The group's choice on the wanted device, if any, that is closest in precision."""
        width = BYTES_PER_ELEMENT[wanted.precision]
        return min(
            self.choices,
            key=lambda c: (c.device != wanted.device, abs(BYTES_PER_ELEMENT[c.precision] - width)),
        )


@dataclass(frozen=True, kw_only=True)
class Harm:
    """The drift that a group alone causes in each precision, by the host's estimate."""

    fp16: float
    int8: float


@dataclass(frozen=True, kw_only=True)
class SearchSpace:
    """All the plans that a search may try for one model on one kind of board."""

    graph: Graph
    groups: tuple[Group, ...]
    """In an order in which they can run."""

    precisions: tuple[Precision, ...]
    """Those open to a layer without a pin. Each has its baselines."""

    max_subgraphs: int
    """The board's own cap on DLA subgraphs."""

    pins: Mapping[str, Pin] = field(default_factory=dict)
    options: BuildOptions = field(default_factory=BuildOptions)

    harms: Mapping[str, Harm] = field(default_factory=dict)
    """By the groups' names. Empty without samples."""

    overflowing: tuple[str, ...] = ()
    """The nodes whose values are too large for FP16. They choose FP32 instead."""

    @cached_property
    def parameters(self) -> Mapping[str, tuple[str, ...]]:
        """The choices of each group that has more than one, in text form."""
        return {g.name: tuple(map(str, g.choices)) for g in self.groups if len(g.choices) > 1}

    @cached_property
    def size(self) -> int:
        return math.prod(len(group.choices) for group in self.groups)

    @cached_property
    def dla_nodes(self) -> frozenset[str]:
        """The nodes that may be sent to the DLA."""
        able = (g for g in self.groups if any(choice.device == "dla" for choice in g.choices))
        return frozenset(name for group in able for name in group.nodes)

    def plan(self, params: Params) -> Plan:
        layers = {}
        for group in self.groups:
            free = len(group.choices) > 1
            choice = CHOICE_NAMED[params[group.name]] if free else group.choices[0]
            layers.update(dict.fromkeys(group.nodes, choice))
        return Plan(layers, self.options)

    def automatic_plan(self, choice: Choice) -> Plan:
        """What TensorRT does by itself, given a default device and a precision."""
        return Plan(dict.fromkeys(self.graph.named, choice), self.options, automatic=True)

    def params(self, layers: Mapping[str, Choice]) -> dict[str, str]:
        """The point of the space that is nearest to a plan's or an engine's choices."""
        free = (group for group in self.groups if len(group.choices) > 1)
        return {group.name: str(group.nearest(layers[group.name])) for group in free}

    def broken_pins(self, placement: Mapping[str, Choice]) -> list[str]:
        return [name for name, pin in self.pins.items() if not pin.admits(placement[name])]
