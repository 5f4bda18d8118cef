"""The layers of a built engine, as the engine inspector lists them."""

import json
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from dlasplit_spaces.plan import Precision

_PRECISIONS: dict[Precision, re.Pattern[str]] = {
    "int8": re.compile(r"\bint8\b", re.IGNORECASE),
    "fp16": re.compile(r"\b(fp16|half)\b", re.IGNORECASE),
    "fp32": re.compile(r"\b(fp32|float)\b", re.IGNORECASE),
}


class Port(NamedTuple):
    """A tensor that a layer reads or writes. Integers and masks have no precision."""

    tensor: str
    precision: Precision | None


@dataclass(frozen=True)
class EngineLayer:
    name: str
    kind: str
    """TensorRT's word for it, such as `DLA`, `Reformat`, `Myelin` or `CaskConvolution`."""

    inputs: tuple[Port, ...] = ()
    outputs: tuple[Port, ...] = ()
    metadata: str = ""
    """From TensorRT 8.6 on, `[ONNX Layer: name]` for each node that it was made from."""

    @property
    def on_dla(self) -> bool:
        return self.kind == "DLA"

    @property
    def is_foreign(self) -> bool:
        """Whether it is a whole subgraph, on the DLA or the GPU, named after its two ends."""
        return self.name.startswith("{ForeignNode[")

    @property
    def is_reformat(self) -> bool:
        """Whether the builder added it to convert a tensor. Some of these are of kind `NoOp`."""
        return self.name.startswith("Reformatting CopyNode for ")


def precision_in(words: str) -> Precision | None:
    """The precision in a description such as `Half` or `Row major linear FP16 format`."""
    return next((name for name, pattern in _PRECISIONS.items() if pattern.search(words)), None)


def read_inspector(text: str) -> tuple[EngineLayer, ...]:
    """The layers in the inspector's JSON. Raises ValueError for any other text."""
    try:
        return tuple(_layer(entry) for entry in json.loads(text, strict=False)["Layers"])
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError("not the layer list of an engine built with DETAILED verbosity") from error


def _layer(entry: dict[str, Any]) -> EngineLayer:
    inputs, outputs = (
        tuple(Port(t["Name"], precision_in(t.get("Format/Datatype", ""))) for t in tensors)
        for tensors in (entry.get("Inputs", ()), entry.get("Outputs", ()))
    )
    kind = entry.get("LayerType", "")
    return EngineLayer(entry["Name"], kind, inputs, outputs, entry.get("Metadata", ""))
