"""Working out each group's choices from what the user, the board and the calibration allow."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from dlasplit_spaces.errors import InputError
from dlasplit_spaces.graph.full_precision import needing_fp32
from dlasplit_spaces.graph.fusion import fuse
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import CHOICES, Choice, Precision
from dlasplit_spaces.space.definition import SpaceDefinition
from dlasplit_spaces.space.pins import match_rules
from dlasplit_spaces.space.records import Group, Pin, SearchSpace

_NO_INT8 = "INT8 needs --calib with samples or a cache, or --timing-only to compare speeds alone"
ONLY_INT8 = f"The space allows INT8 alone, and {_NO_INT8}."
_REWRITE = "If `dlasplit check` names a rewrite for it, search the model that `rewrite` gives"


@dataclass(frozen=True, kw_only=True)
class Restrictions:
    """What the board and the calibration allow, whatever the user asks."""

    refusals: Mapping[str, str]
    """The nodes that cannot go to the DLA, each with the reason."""

    precisions: Sequence[Precision]
    max_subgraphs: int
    ranged: Container[str]
    """The tensors that have an INT8 range."""

    overflowing: Container[str] = ()
    """The nodes whose values are too large for FP16."""

    refused_precisions: Mapping[str, Precision] = field(default_factory=dict)
    """The nodes that the DLA takes in one precision alone, each with the one that it refuses."""

    unranged_on_gpu: Container[str] = ()
    """The tensors whose layers can be in INT8 on the GPU though these have no range."""


def build_space(
    graph: Graph,
    definition: SpaceDefinition,
    restrictions: Restrictions,
    pins: Mapping[str, Pin] | None = None,
) -> SearchSpace:
    """Group the graph's nodes, and work out the choices that each group has.

    `pins`, if given, replace the definition's layer rules. A rewritten variant needs that, because
    the rules name the nodes of the user's model.
    """
    pins = match_rules(graph, definition.layers) if pins is None else pins
    precisions = _open_precisions(graph, definition, restrictions)
    choices = {
        node.name: _choices(graph, node, pins.get(node.name, Pin()), precisions, restrictions)
        for node in graph.nodes
    }
    if "fp32" in restrictions.precisions:
        unpinned = (n for n in needing_fp32(graph) if pins.get(n, Pin()) in (Pin(), Pin(("gpu",))))
        choices |= dict.fromkeys(unpinned, (Choice("gpu", "fp32"),))
    if definition.grouping == "layer":
        runs: list[tuple[Node, ...]] = [(node,) for node in graph.nodes]
    else:
        runs = fuse(graph, kind=lambda node: choices[node.name])
    return SearchSpace(
        graph=graph,
        groups=tuple(Group(tuple(n.name for n in run), choices[run[0].name]) for run in runs),
        precisions=precisions,
        max_subgraphs=restrictions.max_subgraphs,
        pins=pins,
        overflowing=tuple(name for name in graph.named if name in restrictions.overflowing),
    )


def tensors_without_range(graph: Graph, node: Node, ranged: Container[str]) -> list[str]:
    """Return the tensors that keep a node out of INT8: those without a range, or not of floats."""
    touched = (*graph.activations(node), *node.outputs)
    return [name for name in touched if name not in ranged or not graph.tensors[name].is_float]


def _open_precisions(
    graph: Graph, definition: SpaceDefinition, restrictions: Restrictions
) -> tuple[Precision, ...]:
    """Return the precisions that a node without a pin may use."""
    usable = [p for p in restrictions.precisions if p in definition.precisions]
    if not usable:
        raise InputError(
            f"The space asks for {', '.join(definition.precisions)}, but the board offers only "
            f"{', '.join(restrictions.precisions)}. Choose another --space."
        )
    if "int8" in usable and all(_bars_int8(graph, node, restrictions) for node in graph.nodes):
        usable.remove("int8")
    if not usable:
        raise InputError(ONLY_INT8)
    return tuple(usable)


def _choices(
    graph: Graph, node: Node, pin: Pin, default: Sequence[Precision], restrictions: Restrictions
) -> tuple[Choice, ...]:
    """Return the choices of one node. Raises `InputError` if its pin leaves it none."""
    precisions = [p for p in pin.precisions or default if p in restrictions.precisions]
    if not precisions:
        raise _unsatisfiable(node, "the board offers only " + ", ".join(restrictions.precisions))
    if "int8" in precisions and (missing := _bars_int8(graph, node, restrictions)):
        precisions.remove("int8")
        if not precisions and pin.precisions:
            raise _unsatisfiable(node, f"{missing[0]!r} has no INT8 range. {_NO_INT8}")
    devices = list(pin.devices or ("gpu", "dla"))
    if "dla" in devices and node.name in restrictions.refusals:
        devices.remove("dla")
        if not devices:
            raise _unsatisfiable(
                node, f"the DLA refuses it ({restrictions.refusals[node.name]}). {_REWRITE}"
            )
    precisions = precisions or ["fp16"]
    if node.name in restrictions.overflowing:
        if pin.precisions == ("fp16",):
            raise _unsatisfiable(node, "on the samples, its values are too large for FP16")
        precisions = ["fp32" if precision == "fp16" else precision for precision in precisions]
    choices = [c for c in CHOICES if c.device in devices and c.precision in precisions]
    if not choices:
        raise _unsatisfiable(node, "the DLA has no FP32")
    barred = {Choice("dla", restrictions.refused_precisions.get(node.name, "fp32"))}
    if tensors_without_range(graph, node, restrictions.ranged):
        barred.add(Choice("dla", "int8"))
    if not (kept := tuple(choice for choice in choices if choice not in barred)):
        raise _unsatisfiable(node, f"the DLA cannot run it in {choices[0].precision.upper()}")
    return kept


def _bars_int8(graph: Graph, node: Node, restrictions: Restrictions) -> list[str]:
    """Return the tensors that keep a node out of INT8 on both devices."""
    missing = tensors_without_range(graph, node, restrictions.ranged)
    return [
        name
        for name in missing
        if name not in restrictions.unranged_on_gpu or not graph.tensors[name].is_float
    ]


def _unsatisfiable(node: Node, why: str) -> InputError:
    return InputError(
        f"The space file's rule for {node.name!r} cannot be kept: {why}. "
        "Change that rule, or add a later one for this layer."
    )
