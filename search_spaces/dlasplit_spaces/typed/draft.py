"""A typed graph under construction, which adds a Cast or a Q/DQ pair when it is first needed."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from dlasplit_spaces.plan import Choice, Device, Precision
from dlasplit_spaces.typed.source import Weights

PRECISIONS: dict[int, Precision] = {TensorProto.FLOAT: "fp32", TensorProto.FLOAT16: "fp16"}


class Value(NamedTuple):
    """One form of a tensor in the typed graph."""

    name: str
    element_type: int

    origin: str
    """The prepared model's tensor that it stands for."""


class TypedNode(NamedTuple):
    """What the builder must know of a node of the typed graph, besides the graph itself."""

    name: str
    op: str
    outputs: tuple[str, ...]
    choice: Choice

    part_of: str | None = None
    """The prepared model's node whose work it does. Mostly that is the node itself."""

    converts: str | None = None
    """For an added Cast or Q/DQ node, the prepared model's tensor that it converts."""


class Draft:
    """The nodes and the constants of a typed graph so far. `taken` holds the names in use."""

    def __init__(self, weights: Weights, taken: Iterable[str], *, is_inline: bool) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.described: list[TypedNode] = []
        self.constants: list[TensorProto] = []
        self.conversions: list[Value] = []
        """The results of the nodes that were added."""

        self.origins: dict[str, str] = {}
        """The prepared model's tensor behind each one that was added."""

        self._weights, self._taken, self._is_inline = weights, set(taken), is_inline
        self._made: dict[tuple[object, ...], Value] = {}

    def add(
        self,
        node: onnx.NodeProto,
        choice: Choice,
        *,
        part_of: str | None = None,
        converts: str | None = None,
    ) -> None:
        self.nodes.append(node)
        outputs = tuple(filter(None, node.output))
        self.described.append(
            TypedNode(node.name, node.op_type, outputs, choice, part_of, converts)
        )

    def new_value(self, origin: str, suffix: str, element_type: int) -> Value:
        name = self.new_name(f"{origin}/{suffix}")
        self.origins[name] = origin
        return Value(name, element_type, origin)

    def new_name(self, wanted: str) -> str:
        name, number = wanted, 0
        while name in self._taken:
            number += 1
            name = f"{wanted}_{number}"
        self._taken.add(name)
        return name

    def constant(self, name: str, element_type: int | None = None) -> Value:
        """Return one of the model's constants. In its own type, the default, it keeps its name."""
        own = helper.np_dtype_to_tensor_dtype(self._weights.arrays[name].dtype)
        element_type = element_type or own
        if (key := ("constant", name, element_type)) not in self._made:
            value = Value(name, own, name)
            if element_type != own:
                value = self.new_value(name, PRECISIONS[element_type], element_type)
            tensor = self._weights.tensor(name, element_type, is_inline=self._is_inline)
            tensor.name, self._made[key] = value.name, value
            self.constants.append(tensor)
        return self._made[key]

    def cast(self, value: Value, element_type: int, out: str | None = None) -> Value:
        """Return a value in another float type. `out` names it, if it is an output of the model."""
        if value.element_type == element_type:
            return value
        choice = Choice("gpu", PRECISIONS[element_type])
        return self._once("Cast", value, element_type, choice, out, to=element_type)

    def quantize(
        self,
        value: Value,
        scale: NDArray[Any],
        device: Device,
        out: str | None = None,
        axis: int | None = None,
    ) -> Value:
        """Return a value in INT8. The scale has the value's type, and the zero point is 0."""
        choice = Choice(device, "int8")
        return self._once("QuantizeLinear", value, TensorProto.INT8, choice, out, scale, axis=axis)

    def dequantize(
        self,
        value: Value,
        scale: NDArray[Any],
        device: Device,
        out: str | None = None,
        axis: int | None = None,
    ) -> Value:
        """Return an INT8 value as floats of the scale's type."""
        wide, choice = helper.np_dtype_to_tensor_dtype(scale.dtype), Choice(device, "int8")
        return self._once("DequantizeLinear", value, wide, choice, out, scale, axis=axis)

    def _once(
        self,
        op: str,
        value: Value,
        element_type: int,
        choice: Choice,
        out: str | None,
        scale: NDArray[Any] | None = None,
        *,
        to: int | None = None,
        axis: int | None = None,
    ) -> Value:
        """Add a conversion, unless the same one exists already, and return its result."""
        key = op, value.name, element_type, choice, out, axis
        if key not in self._made:
            result = self.new_value(value.origin, op, element_type)
            inputs = [value.name]
            if scale is not None:
                for role, array in ("scale", scale), ("zero_point", np.zeros_like(scale, np.int8)):
                    inputs.append(self.new_name(f"{result.name}/{role}"))
                    self.constants.append(numpy_helper.from_array(array, inputs[-1]))
            node = helper.make_node(op, inputs, [out or result.name], result.name, to=to, axis=axis)
            self.add(node, choice, converts=value.origin)
            self._made[key] = result._replace(name=node.output[0])
            self.conversions.append(self._made[key])
        return self._made[key]
