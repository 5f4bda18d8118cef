"""The search space, and the conversion between its points and plans.

A point of the space (`Params`) maps parameter names to values, all as text. It has three parts:

1. The variant. The engine parameter `dlasplit:rewrites` selects the user's model (`none`) or a
   rewritten one. A space with one variant lacks this parameter.
2. The other engine parameters, such as `dlasplit:inputs` or `dlasplit:dla_sram_kib`, which apply to
   the whole engine. All variants share them.
3. A choice, such as `dla:int8`, for each group of the selected variant. A group with only one
   choice has no parameter. Each variant has its own graph and so its own groups, and the parameters
   of rewritten variant N start with `rewritten-N:`.

For example, this point runs the first rewritten variant, with one group on each device:

    {"dlasplit:rewrites": "global-pool+dense", "dlasplit:dla_sram_kib": "1024",
     "rewritten-1:/stem/Conv": "dla:int8", "rewritten-1:/head/Conv": "gpu:fp16"}

`SearchSpace.plan` expands a point to a plan, and `SearchSpace.params` goes the other way.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import (
    BYTES_PER_ELEMENT,
    CHOICE_NAMED,
    NATIVE_FORMATS,
    BuildOptions,
    Choice,
    Device,
    IoType,
    Plan,
    Precision,
    variant_name,
)
from dlasplit_spaces.space.engine_parameters import (
    INPUTS,
    OUTPUTS,
    PLAIN,
    REWRITES,
    EngineParameters,
    native_ports,
    ports,
    with_settings,
)

Params = Mapping[str, str]
"""A point of the space, as text: each engine parameter's value, and each free group's choice."""


@dataclass(frozen=True)
class Pin:
    """The devices and precisions that the user allows a node. `None` leaves that part open."""

    devices: tuple[Device, ...] | None = None
    precisions: tuple[Precision, ...] | None = None

    def admits(self, actual: Choice) -> bool:
        """Return whether a node that ran as `actual` keeps the pin. A higher precision does."""
        least = min((BYTES_PER_ELEMENT[p] for p in self.precisions or ()), default=0)
        on_device = self.devices is None or actual.device in self.devices
        return on_device and BYTES_PER_ELEMENT[actual.precision] >= least


@dataclass(frozen=True)
class Group:
    """Nodes that always get the same choice. A group is named after its first node."""

    nodes: tuple[str, ...]
    choices: tuple[Choice, ...]

    @property
    def name(self) -> str:
        return self.nodes[0]

    def nearest(self, wanted: Choice) -> Choice:
        """Return the group's choice that is closest to `wanted`: by device, then by precision."""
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

    Each variant of the model is a `SearchSpace` with a graph of its own. That of the user's model
    is the root, and holds the others in `rewritten`. Call `variant`, `variant_of`, `plan` and
    `size` on the root. The field names are keys in stored studies, so they cannot change.
    """

    graph: Graph
    groups: tuple[Group, ...]
    """The groups of this variant, in an order in which they can run."""

    precisions: tuple[Precision, ...]
    """The precisions that a layer without a pin may use. Each has its own baselines."""

    max_subgraphs: int
    """The board's own cap on DLA subgraphs."""

    pins: Mapping[str, Pin] = field(default_factory=dict)
    options: BuildOptions = field(default_factory=BuildOptions)
    """The build options of the baselines, which the engine parameters then vary."""

    sensitivities: Mapping[str, Sensitivity] = field(
        default_factory=dict, metadata={"alias": "harms"}
    )
    """The sensitivity of each group, by the group's name. Empty without samples."""

    overflowing: tuple[str, ...] = ()
    """The nodes whose values are too large for FP16. They choose FP32 instead."""

    engine_parameters: EngineParameters = field(
        default_factory=dict, metadata={"alias": "switches"}
    )
    """The engine parameters with their possible values. All variants have the same."""

    io_types: tuple[IoType, ...] = ()
    """The types that the engine's inputs and outputs may have besides the model's own."""

    rewrites: tuple[str, ...] = ()
    """The rewrites that made this variant. Empty for the user's model."""

    number: int = 0
    """This variant's index in the root's `variants`."""

    rewritten: tuple["SearchSpace", ...] = ()
    """The spaces of the rewritten variants. Only the root has any."""

    @property
    def variants(self) -> tuple["SearchSpace", ...]:
        """The spaces of all variants, with the user's model first."""
        return self, *self.rewritten

    def with_variants(self, others: Sequence["SearchSpace"]) -> "SearchSpace":
        """Return this space as the root of `others`, with a parameter that selects a variant.

        The other variants take on this one's engine parameters and build options.
        """
        if not others:
            return self
        labels = tuple(variant.name for variant in (self, *others))
        parameters = {REWRITES: labels, **self.engine_parameters}
        rewritten = (
            replace(
                variant,
                number=number,
                engine_parameters=parameters,
                options=replace(self.options, dla_only=variant.options.dla_only),
                io_types=self.io_types,
            )
            for number, variant in enumerate(others, start=1)
        )
        return replace(self, engine_parameters=parameters, rewritten=tuple(rewritten))

    def variant(self, params: Params) -> "SearchSpace":
        """Return the space of the variant that a point selects."""
        return next((space for space in self.variants if space.name == params.get(REWRITES)), self)

    def variant_of(self, plan: Plan) -> "SearchSpace":
        """Return the space of the variant whose nodes a plan names."""
        return next((space for space in self.variants if space.name == plan.variant), self)

    @cached_property
    def parameters(self) -> Mapping[str, tuple[str, ...]]:
        """This variant's parameters with their values: the engine's, then the free groups'."""
        groups = {name: tuple(map(str, group.choices)) for name, group in self._free.items()}
        return {**self.engine_parameters, **groups}

    def is_whole(self, params: Params) -> bool:
        """Return whether a point has a value for every parameter of its variant."""
        return self.variant(params).parameters.keys() <= params.keys()

    @cached_property
    def size(self) -> int:
        """The number of points in the space, over all variants."""
        return sum(variant.own_size for variant in self.variants)

    @cached_property
    def own_size(self) -> int:
        """The number of points of this variant alone."""
        return math.prod(len(own) for name, own in self.parameters.items() if name != REWRITES)

    @cached_property
    def dla_nodes(self) -> frozenset[str]:
        """The nodes that may be sent to the DLA."""
        able = (g for g in self.groups if any(choice.device == "dla" for choice in g.choices))
        return frozenset(name for group in able for name in group.nodes)

    def plan(self, params: Params) -> Plan:
        """Expand a point to a plan, with a choice for every node and the build options."""
        return self.variant(params)._own_plan(params)

    def _own_plan(self, params: Params) -> Plan:
        chosen = {group.name: CHOICE_NAMED[params[name]] for name, group in self._free.items()}
        layers = {
            node: chosen.get(group.name, group.choices[0])
            for group in self.groups
            for node in group.nodes
        }
        formats = {side: self._formats(side, params) for side in (INPUTS, OUTPUTS)}
        find_ports = native_ports if self.options.dla_only else ports
        io = tuple(find_ports(self.graph, layers, formats, self.io_types))
        options = replace(with_settings(self.options, self.engine_parameters, params), io=io)
        return Plan(layers, options, rewrites=self.rewrites)

    def automatic_plan(self, choice: Choice) -> Plan:
        """Return the plan that leaves all but a default device and a precision to TensorRT."""
        layers = dict.fromkeys(self.graph.named, choice)
        return Plan(layers, self.options, automatic=True, rewrites=self.rewrites)

    def params(self, layers: Mapping[str, Choice]) -> dict[str, str]:
        """Return this variant's point nearest to `layers`, with the baselines' build options."""
        settings = {
            name: self.name if name == REWRITES else values[0]
            for name, values in self.engine_parameters.items()
        }
        return settings | {name: str(g.nearest(layers[g.name])) for name, g in self._free.items()}

    def usual_options(self, layers: Mapping[str, Choice]) -> BuildOptions:
        """Return the options that this variant builds with if no engine parameter is changed."""
        if not self.options.dla_only:
            return self.options
        return self._own_plan(self.params(layers)).options

    def broken_pins(self, placement: Mapping[str, Choice]) -> list[str]:
        """Return the pinned nodes that `placement` puts where their pins do not allow."""
        return [name for name, pin in self.pins.items() if not pin.admits(placement[name])]

    @property
    def name(self) -> str:
        """The value of the parameter `REWRITES` that selects this variant."""
        return variant_name(self.rewrites, self.options)

    @cached_property
    def _free(self) -> Mapping[str, Group]:
        """The groups that have more than one choice, by parameter name.

        Optuna allows a name only one set of choices, so each variant has names of its own.
        """
        prefix = f"rewritten-{self.number}:" if self.number else ""
        return {prefix + group.name: group for group in self.groups if len(group.choices) > 1}

    def _formats(self, side: str, params: Params) -> Sequence[str]:
        """Return the selected I/O format, then the later ones for tensors that it does not fit."""
        if not (values := self.engine_parameters.get(side)):
            return ()
        later = values[values.index(params[side]) :]
        if self.options.dla_only:  # every tensor needs one of the DLA's own
            return [name for name in (*later, *values) if name in NATIVE_FORMATS]
        return () if params[side] == PLAIN else later
