"""The choices that hold for a whole engine, and the build options that follow from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import BuildOptions, Choice, IoFormat, IoType, Port

EngineParameters = Mapping[str, tuple[str, ...]]
"""Each one's settings in text form. The first is that of the baselines."""

REWRITES = "dlasplit:rewrites"
INPUTS = "dlasplit:inputs"
OUTPUTS = "dlasplit:outputs"
PLAIN = "plain"

OPTIONS: Mapping[str, str] = {
    f"dlasplit:{field}": field for field in ("sparse_weights", "dla_sram_kib", "optimization_level")
}
"""The switches that stand for a field of `BuildOptions` each."""

_IMAGE_CHANNELS = (1, 3, 4)


def with_settings(
    options: BuildOptions, switches: EngineParameters, params: Mapping[str, str]
) -> BuildOptions:
    changed: dict[str, Any] = {
        field: params[name] == "True" if field == "sparse_weights" else int(params[name])
        for name, field in OPTIONS.items()
        if name in switches and params[name] != switches[name][0]
    }
    return replace(options, **changed)


def ports(
    graph: Graph,
    layers: Mapping[str, Choice],
    formats: Mapping[str, Sequence[str]],
    types: Sequence[IoType],
) -> Iterator[Port]:
    """Each input and output in its layers' type, and its side's first format that fits."""
    for side, names in (INPUTS, graph.inputs), (OUTPUTS, graph.outputs):
        for name in names:
            nodes = _attached(graph, name, side)
            choices = {layers[node.name] for node in nodes}
            if len(choices) != 1 or (choice := choices.pop()).precision not in types:
                continue
            readers = nodes if side == INPUTS else ()
            fitting = (one for one in formats[side] if _fits(one, graph, name, choice, readers))
            if found := next(fitting, None):
                yield Port(name, cast(IoType, choice.precision), cast(IoFormat, found))


def _attached(graph: Graph, name: str, side: str) -> tuple[Node, ...]:
    """None for a tensor that has to stay as it is."""
    tensor = graph.tensors[name]
    if not tensor.is_float or not tensor.size or (name in graph.inputs and name in graph.outputs):
        return ()
    if side == INPUTS:
        return graph.readers[name]
    return (graph.producer[name],) if name in graph.producer else ()


def _fits(form: str, graph: Graph, name: str, choice: Choice, readers: Sequence[Node]) -> bool:
    tensor = graph.tensors[name]
    if form == "linear":
        return (choice.precision, tensor.dtype) != ("fp16", "float16")
    if not tensor.shape or len(tensor.shape) != 4:
        return False
    if form == "dla_hwc4":
        is_image = tensor.shape[1] in _IMAGE_CHANNELS and {node.op for node in readers} == {"Conv"}
        return is_image and choice.device == "dla"
    if form == "dla_linear":
        return choice.device == "dla"
    return form == {"fp16": "chw16", "int8": "chw32"}[choice.precision]
