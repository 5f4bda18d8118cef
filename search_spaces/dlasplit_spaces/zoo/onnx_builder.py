"""A builder for small ONNX models with seeded random weights."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper

OPSET = 16


class OnnxBuilder:
    """A model under construction. Each method adds nodes and returns a tensor's name.

    Nodes are named as PyTorch names them: `/scope/Conv`, then `/scope/Conv_1`.
    """

    def __init__(self, seed: int = 0) -> None:
        self.scope = ""
        self.channels: dict[str, int] = {}
        """Each tensor's channels: those of its first input, unless a method knows better."""

        self._rng = np.random.default_rng(seed)
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._uses = Counter[str]()

    def input(self, name: str, *shape: int | str) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        self.channels[name] = shape[1] if len(shape) > 1 and isinstance(shape[1], int) else 0
        return name

    def constant(self, values: npt.ArrayLike) -> str:
        """Add a constant. Integers become int64, and all other values float32."""
        array = np.asarray(values)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32, copy=False)
        self._constants.append(numpy_helper.from_array(array, self._name("weight")))
        return self._constants[-1].name

    def weights(self, *shape: int) -> str:
        """Add random weights, scaled to keep activations steady from layer to layer."""
        noise = self._rng.standard_normal(shape, np.float32)
        return self.constant(noise * np.float32((2 / np.prod(shape[1:] or (200,))) ** 0.5))

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self._node(op, inputs, 1, attributes)[0]

    def conv(self, x: str, channels: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> str:
        weights = self.weights(channels, self.channels[x] // groups, kernel, kernel)
        window = _window(kernel, stride)
        y = self.op("Conv", x, weights, self.weights(channels), group=groups, **window)
        self.channels[y] = channels
        return y

    def dense(self, x: str, features: int) -> str:
        weights = self.weights(features, self.channels[x])
        y = self.op("Gemm", x, weights, self.weights(features), transB=1)
        self.channels[y] = features
        return y

    def max_pool(self, x: str, kernel: int, stride: int) -> str:
        return self.op("MaxPool", x, **_window(kernel, stride))

    def silu(self, x: str) -> str:
        return self.op("Mul", x, self.op("Sigmoid", x))

    def upsample(self, x: str) -> str:
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.op("Resize", x, "", self.constant([1.0, 1, 2, 2]), mode="nearest", **nearest)

    def concat(self, *inputs: str, axis: int = 1) -> str:
        y = self.op("Concat", *inputs, axis=axis)
        if axis == 1:
            self.channels[y] = sum(self.channels[x] for x in inputs)
        return y

    def split(self, x: str, sizes: Sequence[int], axis: int = 1) -> list[str]:
        parts = self._node("Split", (x, self.constant(sizes)), len(sizes), {"axis": axis})
        if axis == 1:
            self.channels.update(zip(parts, sizes, strict=True))
        return parts

    def reshape(self, x: str, *shape: int) -> str:
        y = self.op("Reshape", x, self.constant(shape))
        self.channels[y] = shape[1] if len(shape) > 1 else 0
        return y

    def model(self, *outputs: str) -> onnx.ModelProto:
        results = [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None) for y in outputs]
        graph = helper.make_graph(self._nodes, "sketch", self._inputs, results, self._constants)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8
        )

    def _node(
        self, op: str, inputs: Sequence[str], count: int, attributes: dict[str, Any]
    ) -> list[str]:
        name = self._name(op)
        outputs = [f"{name}_output_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        self.channels.update(dict.fromkeys(outputs, self.channels.get(inputs[0], 0)))
        return outputs

    def _name(self, kind: str) -> str:
        name = f"{self.scope}/{kind}"
        self._uses[name] += 1
        return name if self._uses[name] == 1 else f"{name}_{self._uses[name] - 1}"


def _window(kernel: int, stride: int) -> dict[str, list[int]]:
    return {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [(kernel - 1) // 2] * 4}
