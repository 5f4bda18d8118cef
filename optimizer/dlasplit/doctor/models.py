"""The tiny models that `doctor --deep` builds, and the plans that it builds them with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import onnx

from dlasplit.doctor.recording import Purpose
from dlasplit_spaces.dla.targets import Target
from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.layouts import PADDED_FORMATS
from dlasplit_spaces.plan import (
    BuildOptions,
    Choice,
    Device,
    IoFormat,
    IoType,
    Plan,
    Port,
    Precision,
    TacticSource,
)
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder

SCOPE = "/net"
"""Every node's name starts with this, which tells it from a path in a log."""

# cuBLAS and cuDNN take seconds to load on a Jetson, and TensorRT 10 leaves them out by default.
_TACTICS: tuple[TacticSource, ...] = ("edge_mask_convolutions", "jit_convolutions")

_FORMATS: tuple[tuple[IoType, IoFormat], ...] = (
    ("fp16", "dla_linear"),
    ("int8", "dla_hwc4"),
    ("fp16", "chw16"),
    ("int8", "chw32"),
    ("int8", "dla_linear"),
    ("fp16", "dla_hwc4"),
    ("fp16", "linear"),
    ("int8", "linear"),
)


@dataclass(frozen=True)
class Experiment:
    """One engine to build and run: a tiny model, and the choices for its parts."""

    name: str
    purpose: Purpose
    model: onnx.ModelProto
    choices: Mapping[str, Choice]
    """The choice for each part of the model, by the scope in its nodes' names."""

    io: tuple[IoType, IoFormat] | None = None

    def plan(self, graph: Graph) -> Plan:
        """Return the plan for the graph of `model`."""
        layers = {node.name: self.choices[node.name.rpartition("/")[0]] for node in graph.nodes}
        ports: tuple[Port, ...] = ()
        if self.io:
            io_type, io_format = self.io
            ends = graph.inputs if io_format == "dla_hwc4" else graph.inputs + graph.outputs
            ports = tuple(Port(name, io_type, io_format) for name in ends)
        is_alone = self.purpose in ("dla-only", "loadable")
        options = BuildOptions(tactic_sources=_TACTICS, io=ports, dla_only=is_alone)
        return Plan(layers, options, automatic=self.purpose == "fallback")


def experiments(dla: Target | None) -> Iterator[Experiment]:
    """Yield the experiments, the most important first. Without a DLA, the GPU takes its layers."""
    device: Device = "dla" if dla else "gpu"
    precisions: tuple[Precision, ...] = ("fp16", "int8")
    for precision in precisions:
        outer, middle = Choice(device, precision), Choice("gpu", precision)
        name = f"{'Split' if dla else 'GPU'} in {precision.upper()}"
        yield Experiment(name, "placement", _three_parts(), _by_part([outer, middle, outer]))
    for io_type, io_format in _FORMATS:
        if dla or io_format not in PADDED_FORMATS:
            name, choices = f"I/O {io_type}:{io_format}", _by_part([Choice(device, io_type)])
            yield Experiment(name, "format", _one_convolution(), choices, (io_type, io_format))
    mixed = [Choice(device, "int8"), Choice(device, "fp16"), Choice("gpu", "fp32")]
    yield Experiment("Mixed precisions", "placement", _three_parts(), _by_part(mixed))
    if dla:
        alone = _by_part([Choice("dla", "int8")] * 3)
        yield Experiment("DLA only", "dla-only", _three_parts(), alone, ("int8", "chw32"))
        yield Experiment(
            "Standalone loadable", "loadable", _three_parts(), alone, ("int8", "chw32")
        )
        everywhere = _by_part([Choice("dla", "fp16")] * 4)
        yield Experiment("TensorRT's fallback", "fallback", _pieces(2), everywhere)
        pieces = dla.max_subgraphs + 1
        alternating = _by_part([Choice("dla", "fp16"), Choice("gpu", "fp16")] * pieces)
        yield Experiment("Subgraph limit", "limit", _pieces(pieces), alternating)


def _by_part(choices: list[Choice]) -> dict[str, Choice]:
    return {f"{SCOPE}.{index}": choice for index, choice in enumerate(choices)}


def _three_parts() -> onnx.ModelProto:
    """Return a model in three parts, each of which suits every DLA.

    Its convolutions are alike, so that the builder times their kernels only once.
    """
    net = OnnxBuilder()
    x = net.input("images", 1, 32, 64, 64)
    for part in range(3):
        net.scope = f"{SCOPE}.{part}"
        x = net.op("Relu", net.conv(x, 32, 3))
        if part == 0:
            x = net.max_pool(x, 3, stride=1)
    return net.model(x)


def _one_convolution() -> onnx.ModelProto:
    """Return a convolution whose output any wrong stride garbles.

    None of its sizes fills a vector or a padded row.
    """
    net = OnnxBuilder()
    net.scope = f"{SCOPE}.0"
    return net.model(net.conv(net.input("images", 2, 3, 9, 21), 40, 3))


def _pieces(count: int) -> onnx.ModelProto:
    """Return a chain of convolutions, each followed by an operator that only the GPU has."""
    net = OnnxBuilder()
    x = net.input("images", 1, 16, 16, 16)
    for piece in range(count):
        net.scope = f"{SCOPE}.{2 * piece}"
        x = net.conv(x, 16)
        net.scope = f"{SCOPE}.{2 * piece + 1}"
        x = net.op("Erf", x)
    return net.model(x)
