"""The tools that rewrites are written with: a view of the model, and a patch of new nodes."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper

from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.graph.records import Graph, Node

Array = npt.NDArray[Any]

ACTIVATIONS = ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Clip", "HardSigmoid", "HardSwish", "Elu")


@dataclass(frozen=True)
class View:
    """Read-only access to a model's graph and weights, with helpers for matching patterns."""

    graph: Graph
    values: Callable[[str], Array]
    """A function that returns the contents of a constant, by its name."""

    names: Container[str]
    """The node and tensor names that are already in use."""

    def layer(self, node: Node) -> NodeView:
        return NodeView(self.graph, node)

    def sole_reader(self, tensor: str) -> Node | None:
        """Return the only node that reads a tensor, unless the tensor is also a model output."""
        readers = self.graph.readers[tensor]
        return readers[0] if len(readers) == 1 and tensor not in self.graph.outputs else None

    def activations_after(self, node: Node) -> list[Node]:
        """Return the chain of activations that alone reads a node's result. SiLU is two nodes."""
        found, tensor = list[Node](), node.outputs[0]
        while tensor not in self.graph.outputs:
            readers = self.graph.readers[tensor]
            if not self._is_unary(readers, tensor) and not self._is_gate(readers, tensor):
                break
            found += readers
            tensor = readers[-1].outputs[0]
        return found

    def convolution(self, node: Node | None) -> "Convolution | None":
        """Return the node as a `Convolution`, if it is a 2-D Conv with constant weights."""
        if not node or node.op != "Conv" or len((layer := self.layer(node)).shape()) != 4:
            return None
        if self.graph.activations(node) != node.inputs[:1]:
            return None
        weights = self.values(node.inputs[1])
        has_bias = any(node.inputs[2:])
        bias = self.values(node.inputs[2]) if has_bias else np.zeros(len(weights), weights.dtype)
        window = {"strides": layer.strides, "dilations": layer.dilations, "pads": layer.pads}
        return Convolution(node, weights, bias, layer.groups, window)

    def _is_unary(self, readers: Sequence[Node], tensor: str) -> bool:
        if len(readers) != 1 or self.graph.activations(readers[0]) != (tensor,):
            return False
        constants = (
            self.graph.tensors[name] for name in readers[0].inputs if name not in ("", tensor)
        )
        is_scalar = all(value.size == 1 and len(value.shape or ()) <= 1 for value in constants)
        return readers[0].op in (*ACTIVATIONS, "Mul", "Add") and is_scalar

    def _is_gate(self, readers: Sequence[Node], tensor: str) -> bool:
        return (
            len(readers) == 2
            and self._is_unary(readers[:1], tensor)
            and self.sole_reader(readers[0].outputs[0]) is readers[1]
            and readers[1].op == "Mul"
        )


@dataclass(frozen=True)
class Convolution:
    """A 2-D Conv with its weights. `window` holds its strides, dilations and pads."""

    node: Node
    weights: Array
    bias: Array
    groups: int
    window: dict[str, Any]


@dataclass
class Patch:
    """New nodes that replace the nodes in `old`, and are named after the first of them.

    The methods that add a node return its output's name, which is `out` if that is given.
    """

    view: View
    old: Sequence[Node]
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)

    within: dict[str, str] = field(default_factory=dict)
    """For a new tensor whose values are all in an old one, that one, whose INT8 range holds it."""

    _own: set[str] = field(default_factory=set)

    def op(self, op: str, *inputs: str, out: str | None = None, **attributes: Any) -> str:
        name = self._name(op)
        out = out or self._name(f"{name.rpartition('/')[2]}_output_0")
        self.nodes.append(helper.make_node(op, inputs, [out], name, **attributes))
        return out

    def constant(self, values: npt.ArrayLike) -> str:
        """Add a constant and return its name. Integers become int64, and floats the data's type."""
        array, data = np.asarray(values), self.view.graph.tensors[self.old[0].outputs[0]]
        name = self._name("constant")
        self.constants[name] = array.astype(np.int64 if array.dtype.kind == "i" else data.dtype)
        return name

    def conv(
        self, x: str, weights: Array, bias: Array | None, out: str | None = None, **attributes: Any
    ) -> str:
        parameters = (self.constant(array) for array in (weights, bias) if array is not None)
        return self.op(
            "Conv", x, *parameters, out=out, kernel_shape=weights.shape[2:], **attributes
        )

    def slice(self, x: str, spans: dict[int, tuple[int, int]], out: str | None = None) -> str:
        """Add a Slice. `spans` gives a start and an end for each axis."""
        starts, ends = zip(*spans.values(), strict=True)
        if self.view.graph.opset < 10:
            return self.op("Slice", x, out=out, starts=starts, ends=ends, axes=list(spans))
        return self.op("Slice", x, *map(self.constant, (starts, ends, list(spans))), out=out)

    def repeat(self, nodes: Sequence[Node], old: str, new: str, out: str | None = None) -> str:
        """Copy the activations that followed the tensor `old`, so that the copies follow `new`."""
        renamed = {old: new}
        for node in nodes:
            inputs = (renamed.get(name, name) for name in node.inputs)
            own = out if node is nodes[-1] else None
            new = renamed[node.outputs[0]] = self.op(node.op, *inputs, out=own, **node.attributes)
            self.within[new] = node.outputs[0]
        return new

    def _name(self, kind: str) -> str:
        name, number = f"{self.old[0].name}/{kind}", 0
        while name in self.view.names or name in self._own:
            number += 1
            name = f"{self.old[0].name}/{kind}_{number}"
        self._own.add(name)
        return name
