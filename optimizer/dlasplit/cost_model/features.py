"""The features on which the prior rests: the work in a group or a tensor, counted from shapes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.graph.fusion import POINTWISE, SHUFFLES
from dlasplit_spaces.graph.records import Graph, Node, Tensor

_FUSED_INTO_CONV = frozenset({"Relu", "LeakyRelu", "Clip", "Add", "Sum", "BatchNormalization"})
_COPYING = frozenset({"Slice", "Split", "Pad", "Resize", "Upsample", "Gather"})
_SCATTERING = SHUFFLES | {"Softmax", "DepthToSpace", "SpaceToDepth"}


class GroupFeatures(NamedTuple):
    """The work in a group. Groups with equal features are expected to take nearly the same time.

    The group's main node is the one with the most multiply-accumulate operations (MACs).
    """

    kind: str
    """The main node's class of operator, such as `conv`, `depthwise` or `pool`."""

    ops: tuple[str, ...]

    window: int
    """The elements in the main node's kernel, or 0 if it has none."""

    output_shape: tuple[int, ...]
    macs: int

    idle_macs: float
    """The MACs that a multiplier array spends on padding, where the channels do not fill it."""

    depthwise_macs: int
    """The MACs of a depthwise convolution, which are not counted in `macs`."""

    activations: float
    """The elements of the tensors that enter or leave the group."""

    weights: int

    pointwise: int
    """The elements that go through a function which a convolution cannot fuse."""

    scattered: int
    """The elements that change their order in memory."""


def group_features(graph: Graph, nodes: Sequence[Node]) -> GroupFeatures:
    main = NodeView(graph, max(nodes, key=lambda node: node.macs))
    kind = _kind(main)
    macs = sum(node.macs for node in nodes)
    read = {name for node in nodes for name in graph.activations(node)}
    written = {name for node in nodes for name in node.outputs}

    def elements(node: Node) -> int:
        return max(tensor.size for tensor in NodeView(graph, node).tensors)

    others = [
        node for node in nodes if not node.macs and node.op not in _FUSED_INTO_CONV | _COPYING
    ]
    return GroupFeatures(
        kind=kind,
        ops=tuple(node.op for node in nodes),
        window=math.prod(main.kernel) if "Conv" in main.node.op or kind == "pool" else 0,
        output_shape=main.result,
        macs=0 if kind == "depthwise" else macs,
        idle_macs=macs * (_conv_padding_factor(main) - 1) if kind in ("conv", "grouped") else 0,
        depthwise_macs=macs if kind == "depthwise" else 0,
        activations=sum(padded_size(graph.tensors[name]) for name in sorted(read ^ written)),
        weights=sum(map(graph.weights, nodes)),
        pointwise=sum(elements(node) for node in others if node.op not in _SCATTERING | {"Concat"}),
        scattered=sum(elements(node) for node in others if node.op in _SCATTERING),
    )


def padded_size(tensor: Tensor) -> float:
    """Return a tensor's elements, with an allowance for formats that store channels in blocks."""
    shape = tensor.shape or ()
    if len(shape) < 4 or not tensor.size or shape[1] <= 4:
        return tensor.size
    return tensor.size * _padding_factor(shape[1], (8, 16, 32))


def _kind(main: NodeView) -> str:
    op = main.node.op
    if op == "Conv" and main.node.macs:
        if main.groups == 1:
            return "conv"
        return "grouped" if main.shape(1)[1] > 1 else "depthwise"
    if op in ("Gemm", "MatMul"):
        return "product"
    if op.endswith("Pool") or op.startswith("Reduce"):
        return "pool"
    if op in POINTWISE:
        return "pointwise"
    if op in SHUFFLES - {"Transpose"}:
        return "view"
    return op if op in _COPYING | {"Concat", "Transpose", "Softmax", "ConvTranspose"} else "other"


def _conv_padding_factor(conv: NodeView) -> float:
    """Return the factor by which padding the input and output channels multiplies the MACs."""
    outputs, inputs = conv.shape(1)[:2]
    if inputs * conv.groups <= 4:  # an image's pixels are packed side by side
        inputs *= conv.kernel[-1]
    return _padding_factor(inputs, (8, 16, 32, 64)) * _padding_factor(outputs, (8, 16, 32))


def _padding_factor(channels: int, widths: Sequence[int]) -> float:
    """Return padded over real channels, averaged over the widths that the hardware might have."""
    return sum(math.ceil(channels / width) * width for width in widths) / len(widths) / channels
