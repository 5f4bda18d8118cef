"""The layers of a built engine, as the engine inspector or a verbose log lists them."""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from dlasplit_spaces.plan import Precision
from dlasplit_workers.parsers.names import (
    is_foreign,
    is_kernel,
    members_in_legacy_name,
    parse_copy_name,
)

_PRECISIONS: dict[Precision, re.Pattern[str]] = {
    "int8": re.compile(r"\bint8\b", re.IGNORECASE),
    "fp16": re.compile(r"\b(fp16|half)\b", re.IGNORECASE),
    "fp32": re.compile(r"\b(fp32|float)\b", re.IGNORECASE),
}

_OLD_STYLE = re.compile(r"Layer\((\w+)\): (.+), Tactic: -?\w+, (.*)")
# `name (Half[1,3:8,224,224])`, and in older logs `name[Half(1,3,224,224)]`.
_OLD_PORT = re.compile(r"(?: \(|\[)(\w+)[\[(]([-\d:,]*)(?:\]\)|\)\])(?:, |$)")
_ONE_LINE_STYLE = re.compile(r"Name: (.+?), LayerType: (\w+)(.*)")
_ONE_LINE_PORT = re.compile(
    r"(.*?), (?:Location: \w+, )?Dimensions: \[([-\d,]*)\], "
    r"(?:Format: [^}]*?, )?(?:Format/)?Datatype: ([^}]*)"
)

MALFORMED = (KeyError, TypeError, AttributeError)
"""The errors that `inspected_layer` raises for JSON of another structure."""

LOGGED_LAYER = r"Layer\(\w+\): .+, Tactic: -?\w+, |Name: .+?, LayerType: \w"
"""Matches the start of a log's line that describes an engine layer."""


class LayerPort(NamedTuple):
    """A tensor that a layer reads or writes. Integers and masks have no precision."""

    tensor: str
    precision: Precision | None
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class EngineLayer:
    """One layer of a built engine, which may stand for several nodes of the model or for none."""

    name: str
    kind: str
    """TensorRT's type of layer, such as `DLA`, `Reformat`, `Myelin` or `CaskConvolution`."""

    inputs: tuple[LayerPort, ...] = ()
    outputs: tuple[LayerPort, ...] = ()
    metadata: str = ""
    """From TensorRT 8.6 on, `[ONNX Layer: name]` for each node that it was made from."""

    @property
    def on_dla(self) -> bool:
        return self.kind in ("DLA", "DLANative") or bool(members_in_legacy_name(self.name))

    @property
    def is_foreign(self) -> bool:
        """Whether it is a ForeignNode: a whole subgraph, named after its first and last nodes."""
        return is_foreign(self.name)

    @property
    def is_kernel(self) -> bool:
        """Whether it is one kernel of a fused GPU group, which TensorRT 10 lists one by one."""
        return self.kind == "kgen" or is_kernel(self.name)

    @property
    def is_reformat(self) -> bool:
        """Whether the builder added it to convert a tensor. Some of these are of kind `NoOp`."""
        return parse_copy_name(self.name) is not None


def precision_in(words: str) -> Precision | None:
    """Return the precision in a description such as `Half` or `Row major linear FP16 format`."""
    return next((name for name, pattern in _PRECISIONS.items() if pattern.search(words)), None)


def read_inspector(text: str) -> tuple[EngineLayer, ...]:
    """Return the layers in the inspector's JSON. Raises `ValueError` for any other text."""
    try:
        return tuple(inspected_layer(entry) for entry in json.loads(text, strict=False)["Layers"])
    except MALFORMED as error:
        raise ValueError("not the layer list of an engine built with DETAILED verbosity") from error


def inspected_layer(entry: Any) -> EngineLayer:
    """Parse one entry of the inspector's JSON. Raises one of `MALFORMED` for anything else."""
    inputs, outputs = (
        tuple(
            _port(
                str(tensor["Name"]),
                str(
                    tensor.get("Datatype") or tensor.get("Format/Datatype")
                ),  # the first from 11 on
                str(tensor.get("Dimensions", "?")),
            )
            for tensor in entry.get(side, ())
        )
        for side in ("Inputs", "Outputs")
    )
    kind, metadata = str(entry.get("LayerType", "")), str(entry.get("Metadata", ""))
    return EngineLayer(str(entry["Name"]), kind, inputs, outputs, metadata)


def read_logged_layer(text: str) -> EngineLayer:
    """Parse a line of a log that `LOGGED_LAYER` matches."""
    if match := _OLD_STYLE.match(text):
        inputs, _, outputs = match[3].partition(" -> ")
        return EngineLayer(match[2], match[1], _old_ports(inputs), _old_ports(outputs))
    match = _ONE_LINE_STYLE.match(text)
    assert match
    inputs, _, outputs = match[3].partition("Outputs: [")
    metadata = outputs.partition("Metadata: ")[2]
    return EngineLayer(match[1], match[2], _line_ports(inputs), _line_ports(outputs), metadata)


def _old_ports(text: str) -> tuple[LayerPort, ...]:
    pieces = _OLD_PORT.split(text)
    return tuple(map(_port, pieces[::3], pieces[1::3], pieces[2::3]))


def _line_ports(text: str) -> tuple[LayerPort, ...]:
    found = (_ONE_LINE_PORT.match(piece) for piece in text.split("{ Name: ")[1:])
    return tuple(_port(match[1], match[3], match[2]) for match in found if match)


def _port(tensor: str, kind: str, dimensions: str) -> LayerPort:
    """Parse a tensor's description. A dimension such as `3:4` has its vector width last."""
    sizes = [size.partition(":")[0].strip() for size in dimensions.strip("[]").split(",")]
    is_known = len(sizes) <= 8 and all(re.fullmatch(r"[0-9]{1,9}", size) for size in sizes)
    return LayerPort(tensor, precision_in(kind), tuple(map(int, sizes)) if is_known else None)
