"""Parsing the warnings with which TensorRT moves a layer from the DLA to the GPU."""

import re
import sys
from typing import Literal, NamedTuple

Stage = Literal["layer", "validation", "cap"]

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
_PATTERNS = [(stage, re.compile(pattern)) for stage, pattern in _WARNINGS]

FALLBACK = "|".join(re.sub(r"\?P<\w+>", "?:", pattern) for _, pattern in _WARNINGS)
"""Matches the start of any such warning."""


class Fallback(NamedTuple):
    """A layer that TensorRT moved from the DLA to the GPU."""

    layer: str
    stage: Stage
    """Whether it was refused alone, within its subgraph, or for being past the subgraph cap."""

    kind: str | None = None
    """TensorRT's type of layer, such as `CONSTANT`."""

    reason: str | None = None


def read_fallback(text: str, warning_before: str) -> Fallback:
    """Parse a line that `FALLBACK` matches. The reason is often in the warning before it."""
    for stage, pattern in _PATTERNS:
        if match := pattern.match(text):
            fields = match.groupdict()
            layer, kind = fields["layer"], fields.get("kind")
            reason = fields.get("why") or _reason(layer, stage, warning_before)
            return Fallback(layer, stage, kind and sys.intern(kind), reason and sys.intern(reason))
    raise ValueError(text)


def _reason(layer: str, stage: Stage, warning: str) -> str | None:
    """Return the preceding warning as a fallback's reason, if it is about this layer."""
    if "DLA" not in warning:
        return None
    if stage == "validation" or warning.startswith(f"{layer}: ") or f" {layer} " in warning:
        return warning.removeprefix(f"{layer}: ").replace(f" {layer} ", " ... ").rstrip(".")
    return None
