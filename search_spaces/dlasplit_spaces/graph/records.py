"""The graph of a prepared model: fixed shapes, folded constants, unique names, no weights."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

Attribute = int | float | str | tuple[int, ...] | tuple[float, ...] | tuple[str, ...]


@dataclass(frozen=True)
class Tensor:
    """A value that flows between nodes, or a constant that one reads."""

    shape: tuple[int, ...] | None
    """The shape, or `None` if it depends on the data or on an operator that ONNX lacks."""

    dtype: str = "float32"
    """NumPy's name for the element type, or `unknown`."""

    constant: bool = False

    values: tuple[float, ...] | None = None
    """The contents of a constant of a few elements, such as a Clip's bounds or a Slice's axes."""

    @property
    def size(self) -> int:
        """The number of elements, or 0 where it is unknown."""
        return 0 if self.shape is None else math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype


@dataclass(frozen=True)
class Node:
    """An ONNX node. An optional input that is left out has the empty name."""

    name: str
    op: str
    """The operator, as `Conv`, or as `domain.Name` outside the standard domain."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    macs: int = 0
    """Multiply-accumulates in one inference. Only convolutions and matrix products have any."""

    module: str = ""
    """The path of the PyTorch module that the node came from, such as `layer1.0.conv1`."""


@dataclass(frozen=True)
class ChangedNode:
    """A node of the user's file that preparation removed, or wrote anew for TensorRT's parser."""

    name: str
    op: str
    module: str
    parts: tuple[str, ...]
    """The nodes that now do its work. There are none if it did nothing."""


@dataclass(frozen=True)
class WeightScales:
    """The INT8 scales that training gave a constant: one, or one for each index along `axis`."""

    scales: tuple[float, ...]
    axis: int | None = None


@dataclass(frozen=True)
class Graph:
    """A model's nodes in topological order, and every tensor that they read or write."""

    nodes: tuple[Node, ...]
    tensors: Mapping[str, Tensor]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    opset: int
    scales: Mapping[str, float] = field(default_factory=dict)
    """The INT8 scales that the source model's Q/DQ nodes gave its tensors."""

    sparse: tuple[str, ...] = ()
    """The nodes whose weights have two zeros in every four input channels."""

    changed: tuple[ChangedNode, ...] = ()
    """The nodes of the user's file that are not in this graph as they were."""

    quantized: bool = False
    """Whether the source model had Q/DQ nodes. Q/DQ on weights alone leaves `scales` empty."""

    weight_scales: Mapping[str, WeightScales] = field(default_factory=dict)
    """The scales of the constants that the source model had in INT8, with a zero point of 0."""

    @cached_property
    def named(self) -> Mapping[str, Node]:
        """The nodes by name."""
        return {node.name: node for node in self.nodes}

    @cached_property
    def producer(self) -> Mapping[str, Node]:
        """The node that writes each tensor. Inputs and constants have none."""
        return {name: node for node in self.nodes for name in node.outputs}

    @cached_property
    def readers(self) -> Mapping[str, tuple[Node, ...]]:
        """The nodes that read each tensor, once each. Empty for constants."""
        readers: dict[str, list[Node]] = {name: [] for name in self.tensors}
        for node in self.nodes:
            for name in self.activations(node):
                readers[name].append(node)
        return {name: tuple(nodes) for name, nodes in readers.items()}

    @cached_property
    def macs(self) -> int:
        return sum(node.macs for node in self.nodes)

    @property
    def batch(self) -> int:
        """The images in one inference: the first size of the first input that has several."""
        shapes = (self.tensors[name].shape or () for name in self.inputs)
        return next((shape[0] for shape in shapes if len(shape) > 1), 1)

    def activations(self, node: Node) -> tuple[str, ...]:
        """Return the distinct inputs of a node that are not constants."""
        names = dict.fromkeys(node.inputs)
        return tuple(name for name in names if name and not self.tensors[name].constant)

    def weights(self, node: Node) -> int:
        """Return the number of constant elements that a node reads."""
        tensors = (self.tensors[name] for name in node.inputs if name)
        return sum(tensor.size for tensor in tensors if tensor.constant)

    def share(self, nodes: Iterable[Node]) -> float:
        """Return the nodes' fraction of the model's MACs, or of its nodes if it has no MACs."""
        return sum(node.macs if self.macs else 1 for node in nodes) / (self.macs or len(self.nodes))
