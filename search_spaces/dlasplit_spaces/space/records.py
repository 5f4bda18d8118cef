"""A search space, and the passage between its parameters and plans."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import (
    BYTES_PER_ELEMENT,
    CHOICE_NAMED,
    BuildOptions,
    Choice,
    Device,
    IoType,
    Plan,
    Precision,
)
from dlasplit_spaces.space.engine_parameters import (
    INPUTS,
    OUTPUTS,
    PLAIN,
    REWRITES,
    EngineParameters,
    ports,
    with_settings,
)

Params = Mapping[str, str]
"""A point of the space, in text form: each switch's setting, and each free group's choice."""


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
class Sensitivity:
    """The drift that a group alone causes in each precision, by the host's estimate."""

    fp16: float
    int8: float


@dataclass(frozen=True, kw_only=True)
class SearchSpace:
    """All the plans that a search may try for one model on one kind of board.

    The model may have several forms: the user's own, and others that exact rewrites make of it.
    Each is a space with a graph of its own, and the first holds the rest.
    """

    graph: Graph
    groups: tuple[Group, ...]
    """In an order in which they can run."""

    precisions: tuple[Precision, ...]
    """Those open to a layer without a pin. Each has its baselines."""

    max_subgraphs: int
    """The board's own cap on DLA subgraphs."""

    pins: Mapping[str, Pin] = field(default_factory=dict)
    options: BuildOptions = field(default_factory=BuildOptions)

    harms: Mapping[str, Sensitivity] = field(default_factory=dict)
    """By the groups' names. Empty without samples."""

    overflowing: tuple[str, ...] = ()
    """The nodes whose values are too large for FP16. They choose FP32 instead."""

    switches: EngineParameters = field(default_factory=dict)
    io_types: tuple[IoType, ...] = ()

    rewrites: tuple[str, ...] = ()
    """Those that made this form."""

    number: int = 0
    rewritten: tuple["SearchSpace", ...] = ()

    @property
    def variants(self) -> tuple["SearchSpace", ...]:
        return self, *self.rewritten

    def with_variants(self, others: Sequence["SearchSpace"]) -> "SearchSpace":
        """They take on this form's switches, and all get one more that chooses among them."""
        if not others:
            return self
        switches = {REWRITES: tuple(variant._label for variant in (self, *others)), **self.switches}
        shared = replace(self, switches=switches)
        rewritten = (
            replace(
                variant, number=at, switches=switches, options=self.options, io_types=self.io_types
            )
            for at, variant in enumerate(others, start=1)
        )
        return replace(shared, rewritten=tuple(rewritten))

    def variant(self, params: Params) -> "SearchSpace":
        return next((one for one in self.variants if one._label == params.get(REWRITES)), self)

    def variant_of(self, plan: Plan) -> "SearchSpace":
        return next((one for one in self.variants if one.rewrites == plan.rewrites), self)

    @cached_property
    def parameters(self) -> Mapping[str, tuple[str, ...]]:
        """What a plan of this form is made from: the switches, and the groups with a choice."""
        groups = {name: tuple(map(str, group.choices)) for name, group in self._free.items()}
        return {**self.switches, **groups}

    def is_whole(self, params: Params) -> bool:
        return self.variant(params).parameters.keys() <= params.keys()

    @cached_property
    def size(self) -> int:
        return sum(
            math.prod(len(some) for name, some in variant.parameters.items() if name != REWRITES)
            for variant in self.variants
        )

    @cached_property
    def dla_nodes(self) -> frozenset[str]:
        """The nodes that may be sent to the DLA."""
        able = (g for g in self.groups if any(choice.device == "dla" for choice in g.choices))
        return frozenset(name for group in able for name in group.nodes)

    def plan(self, params: Params) -> Plan:
        variant = self.variant(params)
        chosen = {group.name: CHOICE_NAMED[params[name]] for name, group in variant._free.items()}
        layers = {
            node: chosen.get(group.name, group.choices[0])
            for group in variant.groups
            for node in group.nodes
        }
        formats = {side: self._formats(side, params) for side in (INPUTS, OUTPUTS)}
        io = tuple(ports(variant.graph, layers, formats, self.io_types))
        options = replace(with_settings(self.options, self.switches, params), io=io)
        return Plan(layers, options, rewrites=variant.rewrites)

    def automatic_plan(self, choice: Choice) -> Plan:
        """What TensorRT does by itself, given a default device and a precision."""
        layers = dict.fromkeys(self.graph.named, choice)
        return Plan(layers, self.options, automatic=True, rewrites=self.rewrites)

    def params(self, layers: Mapping[str, Choice]) -> dict[str, str]:
        """This form's point that is nearest to some choices, with the baselines' build options."""
        settings = {
            name: self._label if name == REWRITES else some[0]
            for name, some in self.switches.items()
        }
        return settings | {name: str(g.nearest(layers[g.name])) for name, g in self._free.items()}

    def broken_pins(self, placement: Mapping[str, Choice]) -> list[str]:
        return [name for name, pin in self.pins.items() if not pin.admits(placement[name])]

    @property
    def _label(self) -> str:
        return "+".join(self.rewrites) or "none"

    @cached_property
    def _free(self) -> Mapping[str, Group]:
        """By their parameters. Optuna lets a name have one set of choices, so forms share none."""
        prefix = f"rewritten-{self.number}:" if self.number else ""
        return {prefix + group.name: group for group in self.groups if len(group.choices) > 1}

    def _formats(self, side: str, params: Params) -> Sequence[str]:
        """The one that is set, and then the later ones for the tensors that it does not fit."""
        if side not in self.switches or params[side] == PLAIN:
            return ()
        return self.switches[side][self.switches[side].index(params[side]) :]
