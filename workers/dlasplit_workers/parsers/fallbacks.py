"""Parsing the warnings with which TensorRT moves a layer from the DLA to the GPU."""

import re
import sys
from typing import Literal, NamedTuple

Stage = Literal["layer", "validation", "cap"]

_GROUPS = "layer", "kind", "why"
_WARNINGS: tuple[tuple[Stage, str], ...] = (
    ("layer", r"Layer '(?P<layer>.+)'(?: \((?P<kind>\w+)\))?: Unsupported on DLA\. Switching this"),
    ("layer", r"Default DLA is enabled but layer (?P<layer>.+) is not \w+ on DLA, falling back"),
    ("layer", r"(?P<why>DLA only supports FP16 and Int8)[ a-z]+\. Switching (?P<layer>.+) device"),
    ("validation", r"Validation failed for DLA layer: (?P<layer>.+)\. Switching to GPU"),
    ("validation", r"Node: (?P<layer>.{1,999}) (?P<why>cannot run in INT8 mode [^.]{,99})\. This"),
    (
        "cap",
        r"(?P<why>DLA supports only \d+ subgraphs per DLA core)\. "
        r"Switching to GPU for layer (?P<layer>.+)",
    ),
)

FALLBACKS = {
    f"fallback{number}": re.sub(r"\?P<\w+", rf"\g<0>{number}", pattern)
    for number, (_, pattern) in enumerate(_WARNINGS)
}
"""The warnings' patterns by name. Their groups are numbered, so that one pattern can hold all."""

_FORMS = {
    name: (stage, [f"{group}{number}" if f"<{group}>" in pattern else name for group in _GROUPS])
    for number, (name, (stage, pattern)) in enumerate(zip(FALLBACKS, _WARNINGS, strict=True))
}
"""Each warning's stage and groups. Its own group, which is empty, stands in for any it lacks."""


class Fallback(NamedTuple):
    """A layer that TensorRT moved from the DLA to the GPU."""

    layer: str
    stage: Stage
    """Whether it was refused alone, within its subgraph, or for being past the subgraph cap."""

    kind: str | None = None
    """TensorRT's type of layer, such as `CONSTANT`."""

    reason: str | None = None


def read_fallback(match: re.Match[str], warning_before: str) -> Fallback:
    """Read a match that ends in an empty group with the name of one of the `FALLBACKS`.

    The reason is often in the warning before it.
    """
    stage, groups = _FORMS[match.lastgroup or ""]
    layer, kind, reason = match.group(*groups)
    if not reason and "DLA" in warning_before:
        reason = _reason(layer, stage, warning_before)
    kind, reason = sys.intern(kind) if kind else None, sys.intern(reason) if reason else None
    return Fallback(layer, stage, kind, reason)


def _reason(layer: str, stage: Stage, warning: str) -> str | None:
    """Return the preceding warning as a fallback's reason, if it is about this layer."""
    if stage == "validation" or warning.startswith(f"{layer}: ") or f" {layer} " in warning:
        return warning.removeprefix(f"{layer}: ").replace(f" {layer} ", " ... ").rstrip(".")
    return None
