"""Where a typed model has Q/DQ nodes on its activations, and with which scales.

The GPU fuses a convolution with the sum and the activation behind it only if no Q/DQ stands between
them, so there only the tensors between fused runs are quantized. The DLA needs a scale on every
tensor, so there all are.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dlasplit_spaces.calibration.scales import MOVING, sharing_a_range
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import Choice
from dlasplit_spaces.typed.choices import DLA_INT8, GPU_INT8, gpu_int8_runs, inputs_of


@dataclass(frozen=True)
class Quantization:
    """The quantized activations of one plan."""

    scales: Mapping[str, float]

    stored: frozenset[str]
    """The tensors that are written in INT8, so that every reader gets them quantized."""

    reads: frozenset[tuple[str, str]]
    """Each node with a tensor that it reads through Q/DQ, however that tensor was written."""

    def applies(self, reader: str, tensor: str) -> bool:
        return tensor in self.stored or (reader, tensor) in self.reads


def quantization_of(
    graph: Graph, choices: Mapping[str, Choice], scales: Mapping[str, float]
) -> Quantization:
    """Place the Q/DQ nodes for the choices that `typed_choices` gave."""
    on_dla = [node for node in graph.nodes if choices[node.name] == DLA_INT8]
    runs = gpu_int8_runs(graph, choices)
    reads = {(node.name, name) for node in on_dla for name in graph.activations(node)}
    reads |= {(node.name, name) for run in runs for name in inputs_of(graph, run) for node in run}
    read = {name for _, name in reads}
    stored = {name for node in on_dla for name in node.outputs}
    for run in runs:
        # A convolution can write floats straight from its accumulator. A layer without weights
        # runs in INT8 only if its result is quantized too.
        stored.update(
            name
            for name in run[-1].outputs
            if name in scales and name not in graph.outputs and (name in read or not run[0].macs)
        )
    tied = _tied_on_gpu(graph, choices, scales, on_dla)
    return Quantization(
        tied | dict(_before_relu(graph, on_dla, tied)), frozenset(stored), frozenset(reads)
    )


def _tied_on_gpu(
    graph: Graph, choices: Mapping[str, Choice], scales: Mapping[str, float], on_dla: list[Node]
) -> dict[str, float]:
    """Give one scale to the tensors around each layer that only moves values.

    TensorRT can then erase a Concat or a Reshape, and need not copy to change a scale. A layer ties
    nothing if it touches a scale from training, an input, an output or one of the DLA's tensors.
    """
    kept = {*graph.scales, *graph.inputs, *graph.outputs}
    kept.update(name for node in on_dla for name in (*node.inputs, *node.outputs))
    moving = (node for node in graph.nodes if choices[node.name] == GPU_INT8 and node.op in MOVING)
    ties = ((*graph.activations(node), *node.outputs) for node in moving)
    sharing = sharing_a_range(scales, filter(kept.isdisjoint, ties))
    return {name: max(map(scales.__getitem__, sharing[name])) for name in scales}


def _before_relu(
    graph: Graph, on_dla: list[Node], scales: Mapping[str, float]
) -> Iterator[tuple[str, float]]:
    """Yield a ReLU's scale for the result that it alone reads, which is then rounded only once."""
    for node in (node for node in on_dla if node.op in ("Relu", "Clip")):
        source, result = node.inputs[0], node.outputs[0]
        writer = graph.producer.get(source)
        is_free = source not in graph.scales and source not in graph.outputs
        is_untied = writer and (writer.macs or writer.op == "Add")
        if is_free and is_untied and graph.readers[source] == (node,):
            yield source, scales[result]
