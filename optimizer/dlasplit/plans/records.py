"""A plan as a user gives it, before its names have been looked up in any model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.plan import Choice, Device, Precision, Typing


@dataclass(frozen=True, kw_only=True)
class Rule:
    """A device, a precision or both, for some layers.

    It selects one layer by its `name`, or else the layers that fit all of its other fields.
    """

    device: Device | None = None
    precision: Precision | None = None

    name: str | None = None
    """One layer's name, in which no character is special."""

    match: tuple[str, ...] | None = None
    module: tuple[str, ...] | None = None
    op: tuple[str, ...] | None = None
    """These three are as in a space file's rule."""

    first: str | None = None
    last: str | None = None
    """The ends of a range of layers in the model's order, as `ranges.py` reads them."""

    count: int | None = None
    """The number of layers that the range had when it was written."""


@dataclass(frozen=True, kw_only=True)
class GivenPlan:
    """All that one file says about a plan."""

    source: str
    """What to call the file in messages."""

    default: Choice | None
    """The choice of the layers that no rule selects. Without one, the rules should cover all."""

    rules: Sequence[Rule] = ()
    """A later rule overrules an earlier one. With none, all but the default is left to TensorRT."""

    precisions: Mapping[str, Precision] = field(default_factory=dict)
    """The precisions in a typed model that it builds. A name that matches no layer is ignored."""

    typing: Typing | None = None
    """For a trtexec command, whether its precisions are in its flags or in a typed model."""

    rewrites: tuple[str, ...] | None = None
    """The rewrites of its model, or `None` if only the names of its layers can tell."""

    options: Mapping[str, Any] = field(default_factory=dict)
    """The fields of `BuildOptions` that it sets, except `io`."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    """The formats of those inputs and outputs that are not as in the model."""

    graph: Graph | None = None
    """The model whose layers it names, if that came with it."""


def default_choice(lowest: Precision, *, has_dla: bool) -> Choice:
    """Return the default of a tool that may go down to this precision. The DLA has no FP32."""
    return (
        Choice("dla", "fp16" if lowest == "fp32" else lowest) if has_dla else Choice("gpu", lowest)
    )
