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
        """Return the activations that alone read a node's result. SiLU, for one, is two nodes."""
        return self.chain_after(node.outputs[0], self._is_activation)

    def chain_after(self, tensor: str, may_join: Callable[[Node], bool]) -> list[Node]:
        """Return the longest run of nodes that read only this tensor and each other's results.

        No node outside the run reads any of those tensors, except the last node's result.
        """
        graph, chain, written, longest = self.graph, dict[str, Node](), [tensor], 0
        while written[-1] not in graph.outputs:
            readers = {one.name: one for name in written for one in graph.readers[name]}
            waiting = [one for name, one in readers.items() if name not in chain]
            ready = (one for one in waiting if set(graph.activations(one)) <= set(written))
            if not (node := next(ready, None)) or not may_join(node):
                break
            chain[node.name] = node
            written += node.outputs
            longest = len(chain) if len(waiting) == 1 else longest
        return list(chain.values())[:longest]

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

    def _is_activation(self, node: Node) -> bool:
        """Tell whether a node treats all values alike, whatever their channel."""
        constants = (self.graph.tensors[name] for name in node.inputs if name)
        shapes = (tensor.shape for tensor in constants if tensor.constant)
        return node.op in (*ACTIVATIONS, "Mul", "Add") and all(one in ((), (1,)) for one in shapes)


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
    """Maps a new tensor to an old one that contains its values, so it can use the same scale."""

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
