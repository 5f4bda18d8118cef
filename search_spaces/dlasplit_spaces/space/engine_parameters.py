"""Engine parameters: the search parameters that apply to a whole engine and not to one group.

They select the model variant, the builder options, and the tensor formats of the engine's inputs
and outputs. This module names them, and turns their values into `BuildOptions`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, cast

from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import BuildOptions, Choice, IoFormat, IoType, Port

EngineParameters = Mapping[str, tuple[str, ...]]
"""The possible values of each engine parameter, as text. The baselines use the first."""

REWRITES = "dlasplit:rewrites"
INPUTS = "dlasplit:inputs"
OUTPUTS = "dlasplit:outputs"
PLAIN = "plain"
"""The value of `INPUTS` or `OUTPUTS` that keeps the model's own types, in linear format."""


OPTIONS: Mapping[str, str] = {
    f"dlasplit:{field}": field
    for field in ("sparse_weights", "dla_sram_kib", "optimization_level", "adjust_for_dla")
}
"""The engine parameters that each set one field of `BuildOptions`, with that field's name."""

DLA_OPTIONS = frozenset({"dla_sram_kib", "adjust_for_dla"})
"""The fields of `BuildOptions` that make no difference to a plan without the DLA."""

_IMAGE_CHANNELS = (1, 3, 4)


def with_settings(
    options: BuildOptions, parameters: EngineParameters, params: Mapping[str, str]
) -> BuildOptions:
    """Return `options` with the builder options that the point `params` selects."""
    changed: dict[str, Any] = {
        field: int(params[name]) if params[name].isdecimal() else params[name] == "True"
        for name, field in OPTIONS.items()
        if name in parameters and params[name] != parameters[name][0]
    }
    return replace(options, **changed)


def ports(
    graph: Graph,
    layers: Mapping[str, Choice],
    formats: Mapping[str, Sequence[str]],
    types: Sequence[IoType],
) -> Iterator[Port]:
    """Yield the inputs and outputs that can be bound in the precision of their own layers.

    `formats` lists the candidate formats for `INPUTS` and for `OUTPUTS`, and each tensor gets the
    first that fits. A tensor whose layers have different choices is left out.
    """
    for side, names in (INPUTS, graph.inputs), (OUTPUTS, graph.outputs):
        for name in names:
            nodes = _attached(graph, name, side)
            choices = {layers[node.name] for node in nodes}
            if len(choices) != 1 or (choice := choices.pop()).precision not in types:
                continue
            readers = nodes if side == INPUTS else ()
            fitting = (
                candidate
                for candidate in formats[side]
                if _fits(candidate, graph, name, choice, readers)
            )
            if found := next(fitting, None):
                yield Port(name, cast(IoType, choice.precision), cast(IoFormat, found))


def native_ports(
    graph: Graph,
    layers: Mapping[str, Choice],
    formats: Mapping[str, Sequence[str]],
    types: Sequence[IoType],
) -> Iterator[Port]:
    """Yield every input and output in a format of the DLA's, for an engine that has no GPU layer.

    A tensor has the precision of its layers if they agree and a format fits it, and else the other.
    """
    for side, names in (INPUTS, graph.inputs), (OUTPUTS, graph.outputs):
        for name in names:
            nodes = _attached(graph, name, side)
            own = {layers[node.name].precision for node in nodes}
            readers = nodes if side == INPUTS else ()
            fitting = (
                Port(name, io_type, cast(IoFormat, candidate))
                for io_type in sorted(types, key=lambda io_type: {io_type} != own)
                for candidate in formats[side]
                if _fits(candidate, graph, name, Choice("dla", io_type), readers)
                and (candidate != "dla_hwc4" or {io_type} == own)
            )
            yield from islice(fitting, 1)


def _attached(graph: Graph, name: str, side: str) -> tuple[Node, ...]:
    """Return the nodes that read an input or write an output, or none if it must not change."""
    tensor = graph.tensors[name]
    if not tensor.is_float or not tensor.size or (name in graph.inputs and name in graph.outputs):
        return ()
    if side == INPUTS:
        return graph.readers[name]
    return (graph.producer[name],) if name in graph.producer else ()


def _fits(io_format: str, graph: Graph, name: str, choice: Choice, readers: Sequence[Node]) -> bool:
    """Return whether a tensor can be bound in this format, and whether that changes anything."""
    tensor = graph.tensors[name]
    if io_format == "linear":
        return (choice.precision, tensor.dtype) != ("fp16", "float16")
    if not tensor.shape or len(tensor.shape) != 4:
        return False
    if io_format == "dla_hwc4":
        is_image = tensor.shape[1] in _IMAGE_CHANNELS and {node.op for node in readers} == {"Conv"}
        return is_image and choice.device == "dla"
    if io_format == "dla_linear":
        return choice.device == "dla"
    return io_format == {"fp16": "chw16", "int8": "chw32"}[choice.precision]
