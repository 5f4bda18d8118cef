"""An FP32 model that rounds as a plan's engine does, for estimating its drift on the host.

Each fused run rounds its inputs, its weights and its result, and computes in between as the source
model does. That is how a kernel with a wide accumulator behaves. Every node stays in FP32, so this
is no model to build an engine from: `dlasplit_spaces.typed` writes those.
"""

from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper, version_converter

from dlasplit_spaces.accuracy.host import load_wide
from dlasplit_spaces.graph.fusion import fuse
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.plan import Choice, Precision, Typing

_LEAST_OPSET = 13  # for a scale to each channel
_FLOATS = ("float32", "float16")
_Key = tuple[str, Precision]


class RoundedModels:
    """A factory of rounded ONNX models for one prepared model and its INT8 scales."""

    def __init__(
        self, model: Path, graph: Graph, scales: Mapping[str, float], typing: Typing = "weak"
    ) -> None:
        self._graph, self._scales, self._typing = graph, scales, typing
        self._source = load_wide(model)
        if graph.opset < _LEAST_OPSET:
            self._source = version_converter.convert_version(self._source, _LEAST_OPSET)
        self._weights = {tensor.name: tensor for tensor in self._source.graph.initializer}
        self._runs = fuse(graph, kind=lambda _: None)

    def of(self, placement: Mapping[str, Choice]) -> onnx.ModelProto:
        """Return the model that rounds as `placement` says. Nodes that it omits stay in FP32."""
        draft = _Draft(self._scales, self._weights)
        borders = dict(self._borders(placement))
        for source in self._source.graph.node:
            if source.name not in borders:
                draft.nodes.append(source)
                continue
            inputs, outputs = borders[source.name]
            node, precision = onnx.NodeProto(), placement[source.name].precision
            node.CopyFrom(source)
            for index, name in enumerate(node.input):
                if name in inputs:
                    node.input[index] = draft.rounded(
                        name, precision, self._channel_axis(node, index)
                    )
            node.output[:] = [f"{name}/exact" if name in outputs else name for name in node.output]
            draft.nodes.append(node)
            for name in outputs:
                draft.round(f"{name}/exact", name, (name, precision))
        read = {name for node in draft.nodes for name in node.input}
        unread = {name for name, _ in draft.made} - read
        kept = [tensor for name, tensor in self._weights.items() if name not in unread]
        ends = self._source.graph
        graph = helper.make_graph(
            draft.nodes, ends.name, ends.input, ends.output, kept + draft.constants
        )
        return helper.make_model(
            graph, opset_imports=self._source.opset_import, ir_version=self._source.ir_version
        )

    def _borders(
        self, placement: Mapping[str, Choice]
    ) -> Iterator[tuple[str, tuple[set[str], list[str]]]]:
        """Yield each node's name with those of its inputs and outputs that are rounded."""
        for whole in self._runs:
            for choice, nodes in groupby(whole, lambda node: placement.get(node.name)):
                run = list(nodes)
                # A typed model has Q/DQ nodes on every tensor of the DLA's.
                is_fused = self._typing == "weak" or choice != ("dla", "int8")
                if choice and choice.precision != "fp32":
                    inner = {
                        name
                        for node in run[:-1]
                        for name in node.outputs
                        if is_fused and self._stays_in(name, run)
                    }
                    for node in run:
                        inputs = {name for name in self._data(node, choice) if name not in inner}
                        outputs = [
                            n for n in node.outputs if n not in inner and self._is_stored(n, choice)
                        ]
                        yield node.name, (inputs, outputs)

    def _stays_in(self, tensor: str, run: list[Node]) -> bool:
        return all(reader in run for reader in self._graph.readers[tensor])

    def _data(self, node: Node, choice: Choice) -> list[str]:
        """Return the inputs that a node rounds. Biases, bounds and resize factors stay in FP32."""
        has_weights = node.macs or node.op in ("Add", "Sub", "Mul", "Div", "Concat")
        weights = (
            node.inputs[:2] if has_weights and (node.macs or choice.precision == "fp16") else ()
        )
        names = (*self._graph.activations(node), *weights)
        return [name for name in names if self._graph.tensors[name].dtype in _FLOATS]

    def _is_stored(self, tensor: str, choice: Choice) -> bool:
        """Return whether a result is stored in the node's precision, and so is rounded.

        A GPU convolution can write one of the model's outputs straight from its accumulator.
        """
        is_direct = choice == ("gpu", "int8") and tensor in self._graph.outputs
        return self._graph.tensors[tensor].dtype in _FLOATS and not is_direct

    def _channel_axis(self, node: onnx.NodeProto, index: int) -> int | None:
        """Return the axis of a weight's output channels, or `None` if the input is no weight."""
        if node.input[index] not in self._weights:
            return None
        if any(attribute.name == "transB" and attribute.i for attribute in node.attribute):
            return 0
        return {"Conv": 0, "ConvTranspose": 1}.get(node.op_type, -1)


class _Draft:
    """The nodes and constants of a rounded model under construction."""

    def __init__(self, scales: Mapping[str, float], weights: Mapping[str, TensorProto]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.made: dict[_Key, str] = {}
        self._scales, self._weights = scales, weights

    def rounded(self, name: str, precision: Precision, axis: int | None) -> str:
        """Return the name of a tensor's rounded copy, which is added on first use."""
        key = name, precision
        if key not in self.made:
            target = f"{name}/{precision}"
            if axis is None:
                self.round(name, target, key)
            else:
                self._round_weights(numpy_helper.to_array(self._weights[name]), target, key, axis)
        return self.made[key]

    def round(self, source: str, target: str, key: _Key) -> None:
        """Add nodes that round `source` to `target`. Without a scale it is FP16, as on a board."""
        name, precision = key
        narrow = f"{target}/narrow"
        if precision == "int8" and name in self._scales:
            scale = self._constant(f"{target}/scale", np.array(self._scales[name], np.float32))
            zero = self._constant(f"{target}/zero", np.array(0, np.int8))
            self._add("QuantizeLinear", [source, scale, zero], narrow)
            self._add("DequantizeLinear", [narrow, scale, zero], target)
        else:
            self._add("Cast", [source], narrow, to=TensorProto.FLOAT16)
            self._add("Cast", [narrow], target, to=TensorProto.FLOAT)
        self.made[key] = target

    def _round_weights(self, weights: NDArray[Any], target: str, key: _Key, axis: int) -> None:
        if key[1] == "fp16" or weights.ndim < 2:
            with np.errstate(over="ignore"):
                narrow = self._constant(f"{target}/narrow", weights.astype(np.float16))
            self._add("Cast", [narrow], target, to=TensorProto.FLOAT)
        else:
            others = tuple(set(range(weights.ndim)) - {axis % weights.ndim})
            peaks = np.abs(weights).max(others, keepdims=True)
            steps = np.where(peaks > 1e-30, peaks / 127, 1).astype(np.float32)
            narrow = self._constant(f"{target}/narrow", np.rint(weights / steps).astype(np.int8))
            scale = self._constant(f"{target}/scale", steps.ravel())
            self._add("DequantizeLinear", [narrow, scale], target, axis=axis)
        self.made[key] = target

    def _constant(self, name: str, values: NDArray[Any]) -> str:
        self.constants.append(numpy_helper.from_array(values, name))
        return name

    def _add(self, op: str, inputs: list[str], output: str, **attributes: Any) -> None:
        self.nodes.append(helper.make_node(op, inputs, [output], output, **attributes))
