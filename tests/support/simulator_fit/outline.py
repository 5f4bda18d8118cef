"""Graphs without weights: a timing depends on shapes alone."""

from dataclasses import replace

import onnx_ir as ir

from dlasplit_spaces.graph.records import Graph
from dlasplit_spaces.model.convert import to_graph
from dlasplit_spaces.model.fold import fold
from dlasplit_spaces.zoo.onnx_builder import OnnxBuilder


class Outline(OnnxBuilder):
    """A builder of graphs without weights.

    Weights are declared as inputs, so that shapes can be inferred, and are marked as constants
    afterwards.
    """

    def __init__(self) -> None:
        super().__init__()
        self._weights: list[str] = []

    def weights(self, *shape: int) -> str:
        self._weights.append(self.input(f"weights_{len(self._weights)}", *shape))
        return self._weights[-1]

    def relu_conv(self, x: str, channels: int, kernel: int = 1, stride: int = 1) -> str:
        return self.op("Relu", self.conv(x, channels, kernel, stride))

    def graph(self, *outputs: str) -> Graph:
        model = ir.from_proto(self.model(*outputs))
        fold(model)
        graph = to_graph(model)
        constants = {name: replace(graph.tensors[name], constant=True) for name in self._weights}
        return replace(
            graph,
            tensors={**graph.tensors, **constants},
            inputs=tuple(name for name in graph.inputs if name not in constants),
        )
