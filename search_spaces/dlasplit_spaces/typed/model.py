"""Writing a plan's typed model: FP16 tensors and weights, Casts between types, Q/DQ for INT8."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from dlasplit_spaces.calibration.scales import FP16_MOST, LEVELS
from dlasplit_spaces.graph.records import Graph, Node
from dlasplit_spaces.graph.weights import channel_axis
from dlasplit_spaces.plan import Choice, Device, Plan
from dlasplit_spaces.typed.choices import DLA_INT8, typed_choices
from dlasplit_spaces.typed.draft import PRECISIONS, Draft, TypedNode, Value
from dlasplit_spaces.typed.operators import retypable
from dlasplit_spaces.typed.quantization import quantization_of
from dlasplit_spaces.typed.source import FLOATS, Weights, load_source, opset_of

_OPSET_FOR_FP16_SCALES = 19
_OPSET_FOR_CHANNEL_SCALES = 13

_PORT_TYPES = {"fp16": TensorProto.FLOAT16, "int8": TensorProto.INT8}
_ELEMENTWISE = frozenset({"Add", "Sub", "Mul", "Max", "Min", "Sum", "Concat"})


@dataclass(frozen=True)
class TypedModel:
    """A plan as an ONNX model, with what relates its nodes and tensors to the prepared model's."""

    model: onnx.ModelProto
    weights: Weights
    nodes: tuple[TypedNode, ...]

    origins: Mapping[str, str]
    """The prepared model's tensor behind each one that was added."""

    @property
    def choices(self) -> dict[str, Choice]:
        """The choice that each of the prepared model's nodes was given."""
        return {node.name: node.choice for node in self.nodes if node.part_of == node.name}


def typed_model(
    path: Path,
    graph: Graph,
    plan: Plan,
    scales: Mapping[str, float],
    *,
    is_inline: bool = False,
    has_fp16: bool = True,
) -> TypedModel:
    """Return the typed model of a plan for the prepared model at `path`.

    Unless `is_inline`, its large constants are in the file that its `weights` write. Without
    `has_fp16` all floats are FP32, which is the only form of Q/DQ that TensorRT 8 reads.
    """
    opset = _OPSET_FOR_FP16_SCALES if has_fp16 else _OPSET_FOR_CHANNEL_SCALES
    source, weights = load_source(path, opset)
    narrow = TensorProto.FLOAT16 if has_fp16 else TensorProto.FLOAT
    return _Writer(source, weights, graph, plan, scales, narrow, is_inline).write()


class _Writer:
    """The state of one call of `typed_model`. `narrow` is the float type of FP16 and INT8 nodes."""

    def __init__(
        self,
        source: onnx.ModelProto,
        weights: Weights,
        graph: Graph,
        plan: Plan,
        scales: Mapping[str, float],
        narrow: int,
        is_inline: bool,
    ) -> None:
        self._source, self._weights, self._graph, self._narrow = source, weights, graph, narrow
        self._choices = typed_choices(graph, plan, scales)
        self._quantization = quantization_of(graph, self._choices, scales)
        described = (*source.graph.value_info, *source.graph.input, *source.graph.output)
        self._types = {value.name: value.type.tensor_type.elem_type for value in described}
        self._types |= {
            name: helper.np_dtype_to_tensor_dtype(array.dtype)
            for name, array in weights.arrays.items()
        }
        self._ports = {port.tensor: _PORT_TYPES[port.type] for port in plan.options.io}
        # The bodies of Ifs and Loops read these by name, in the prepared model's types.
        self._captured = {
            name
            for node in source.graph.node
            if node.name in graph.named and any(a.HasField("g") for a in node.attribute)
            for name in graph.named[node.name].inputs[len(node.input) :]
        }
        taken = (*self._types, *graph.tensors, *graph.named)
        self._draft = Draft(weights, taken, is_inline=is_inline)
        self._values = {name: Value(name, self._outer_type(name), name) for name in graph.inputs}

    def write(self) -> TypedModel:
        for name in (*self._graph.outputs, *sorted(self._captured)):
            if name in self._weights.arrays:
                self._draft.constant(name)
        for node, owner in self._with_owners():
            self._add(node, owner)
        model, draft = self._source, self._draft
        for value in (*model.graph.input, *model.graph.output):
            value.type.tensor_type.elem_type = self._outer_type(value.name)
        graph = helper.make_graph(
            draft.nodes,
            model.graph.name or "model",
            model.graph.input,
            model.graph.output,
            draft.constants,
            value_info=list(self._inner_tensors()),
        )
        model.graph.CopyFrom(graph)
        return TypedModel(model, self._weights, tuple(draft.described), draft.origins)

    def _with_owners(self) -> list[tuple[onnx.NodeProto, Node]]:
        """Pair each node with the graph's node that it is, or that a newer opset made it from."""
        pairs: list[tuple[onnx.NodeProto, Node]] = []
        for node in reversed(self._source.graph.node):
            owner = self._graph.named.get(node.name) or self._graph.producer.get(node.output[0])
            pairs.append((node, owner or pairs[-1][1]))
        return pairs[::-1]

    def _add(self, node: onnx.NodeProto, owner: Node) -> None:
        """Add a node in its type, behind the conversions of its inputs."""
        own_type = self._type_of(owner)
        inputs, outputs = retypable(node, opset_of(self._source), self._types)
        for index, name in enumerate(node.input):
            if name:
                wanted = own_type if index in inputs else self._types.get(name, 0)
                node.input[index] = self._read(owner, name, wanted).name
        if node.op_type == "Cast" and outputs:
            next(a for a in node.attribute if a.name == "to").i = own_type
        results = list(node.output)
        for index, name in enumerate(results):
            node.output[index] = self._write(name, own_type if index in outputs else None).name
        node.name = node.name or self._draft.new_name(f"{owner.name}/{node.op_type}")
        choice = self._choices[owner.name] if inputs or outputs else self._choice_as_it_is(owner)
        self._draft.add(node, choice, part_of=owner.name)
        for name in results:
            if self._values[name].name != name:
                self._convert_output(name)

    def _write(self, name: str, element_type: int | None) -> Value:
        """Note the type of a result. It gets a new name if a conversion must take over its own."""
        value = Value(name, element_type or self._types.get(name, 0), name)
        if self._is_outer(name) and self._needs_conversion(value):
            value = self._draft.new_value(name, PRECISIONS[value.element_type], value.element_type)
        self._values[name] = value
        return value

    def _choice_as_it_is(self, node: Node) -> Choice:
        """Return the choice of a node that must keep the model's own types."""
        choice = self._choices[node.name]
        floats = (self._types[name] for name in node.inputs if self._types.get(name) in FLOATS)
        if not (own_type := next(floats, None)):
            return choice
        return Choice(
            "gpu" if own_type == TensorProto.FLOAT else choice.device, PRECISIONS[own_type]
        )

    def _type_of(self, node: Node) -> int:
        """Return a node's float type. Around INT8 it is FP16, unless a range is too wide."""
        precision, scales = self._choices[node.name].precision, self._quantization.scales
        widest = max(scales.get(name, 0) for name in (*node.inputs, *node.outputs)) * LEVELS
        is_wide = precision == "fp32" or (precision == "int8" and widest > FP16_MOST)
        return TensorProto.FLOAT if is_wide else self._narrow

    def _read(self, reader: Node, name: str, wanted: int) -> Value:
        """Return a tensor in the type that a node wants, through Q/DQ if it is quantized."""
        draft, device = self._draft, self._choices[reader.name].device
        if name in self._weights.arrays:
            return self._read_constant(reader, name, wanted)
        value = self._values[name]
        if wanted not in FLOATS:
            return value
        if name in self._ports and name in self._graph.inputs and value.element_type not in FLOATS:
            return draft.dequantize(value, self._scale(name, wanted), device)
        if self._quantization.applies(reader.name, name):
            is_stored = name in self._quantization.stored
            value = self._round(value if is_stored else draft.cast(value, wanted), device)
        return draft.cast(value, wanted)

    def _read_constant(self, reader: Node, name: str, wanted: int) -> Value:
        """Return a constant. Weights are quantized for INT8, and on the DLA so are operands."""
        draft, choice = self._draft, self._choices[reader.name]
        value = draft.constant(name, wanted)
        is_weight = choice.precision == "int8" and reader.macs and name in reader.inputs[:2]
        is_operand = choice == DLA_INT8 and reader.op in _ELEMENTWISE
        if wanted not in FLOATS or not (is_weight or is_operand):
            return value
        axis = channel_axis(self._graph, reader, name)
        scale = _as_scale(self._weight_scale(name, axis), wanted)
        packed = draft.quantize(value, scale, choice.device, axis=axis)
        return draft.dequantize(packed, scale, choice.device, axis=axis)

    def _weight_scale(self, name: str, axis: int | None) -> NDArray[Any]:
        """Return the scale that training gave a constant, or else the one that just holds it."""
        array = self._weights.arrays[name]
        others = tuple(other for other in range(array.ndim) if other != axis)
        peaks = np.maximum(array.max(others), -array.min(others)).astype(np.float64)
        trained = self._graph.weight_scales.get(name)
        if trained and trained.axis in (None, axis):
            return np.resize(trained.scales, peaks.shape)
        return np.where(peaks > 0, np.minimum(peaks / LEVELS, FP16_MOST), 1)

    def _round(self, value: Value, reader: Device, out: str | None = None) -> Value:
        """Add Q on the device that writes a tensor, and DQ on the device that reads it."""
        scale = self._scale(value.origin, value.element_type)
        packed = self._draft.quantize(value, scale, self._writing_device(value))
        return self._draft.dequantize(packed, scale, reader, out)

    def _convert_output(self, name: str) -> None:
        """Add the nodes that give an output its own name, in the type that the caller expects."""
        value, wanted = self._values[name], self._outer_type(name)
        if wanted == TensorProto.INT8:
            scale = self._scale(name, value.element_type)
            self._draft.quantize(value, scale, self._writing_device(value), name)
            return
        if name in self._quantization.stored:
            value = self._round(value, "gpu", name if value.element_type == wanted else None)
        self._draft.cast(value, wanted, name)

    def _inner_tensors(self) -> Iterator[onnx.ValueInfoProto]:
        """Yield the type and the shape of each tensor that a node writes, but for the outputs."""
        for value in (*self._values.values(), *self._draft.conversions):
            known = self._graph.tensors.get(value.origin)
            is_end = value.name in self._graph.inputs or value.name in self._graph.outputs
            if known and value.element_type and not is_end:
                yield helper.make_tensor_value_info(value.name, value.element_type, known.shape)

    def _writing_device(self, value: Value) -> Device:
        """Return the device that writes a value. A model's input and a Cast are the GPU's."""
        writer = self._graph.producer.get(value.origin)
        is_own = writer and value == self._values[value.origin]
        return self._choices[writer.name].device if writer and is_own else "gpu"

    def _is_outer(self, name: str) -> bool:
        return name in self._graph.outputs or name in self._captured

    def _outer_type(self, name: str) -> int:
        return self._ports.get(name) or self._types.get(name, 0)

    def _needs_conversion(self, value: Value) -> bool:
        is_stored = value.name in self._quantization.stored
        return is_stored or value.element_type != self._outer_type(value.name)

    def _scale(self, name: str, element_type: int) -> NDArray[Any]:
        return _as_scale(np.array(self._quantization.scales[name]), element_type)


def _as_scale(scale: NDArray[Any], element_type: int) -> NDArray[Any]:
    """Return a scale in a float type. It is rounded up, so that it clips nothing and is not 0."""
    dtype = helper.tensor_dtype_to_np_dtype(element_type)
    nearest = scale.astype(dtype)
    is_short = nearest < scale * (1 - 1e-3)
    return np.where(is_short, np.nextafter(nearest, np.array(np.inf, dtype)), nearest)
