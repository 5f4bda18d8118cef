"""The work in a group or a tensor, counted from its shapes alone."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dlasplit_spaces.dla.layer import NodeView
from dlasplit_spaces.graph.fusion import POINTWISE, SHUFFLES
from dlasplit_spaces.graph.records import Graph, Node, Tensor

_CHEAP = frozenset({"Relu", "LeakyRelu", "Clip", "Add", "Sum", "BatchNormalization"})
_MOVES = frozenset({"Slice", "Split", "Pad", "Resize", "Upsample", "Gather"})
_SCATTERS = SHUFFLES | {"Softmax", "DepthToSpace", "SpaceToDepth"}


class Work(NamedTuple):
    """Groups with equal work are twins: they are expected to take nearly the same time."""

    kind: str
    ops: tuple[str, ...]
    window: int
    result: tuple[int, ...]

    macs: int
    idle_macs: float
    """Those that a multiplier array spends on padding, where channels do not fill it."""

    depthwise_macs: int
    activations: float
    weights: int
    pointwise: int
    """Elements that go through a function which no convolution does in passing."""

    scattered: int
    """Elements that change their order in memory."""


def work_of(graph: Graph, nodes: Sequence[Node]) -> Work:
    main = NodeView(graph, max(nodes, key=lambda node: node.macs))
    kind = _kind(main)
    macs = sum(node.macs for node in nodes)
    read = {name for node in nodes for name in graph.activations(node)}
    written = {name for node in nodes for name in node.outputs}

    def elements(some: Sequence[Node]) -> int:
        return sum(max(t.size for t in NodeView(graph, node).tensors) for node in some)

    others = [node for node in nodes if not node.macs and node.op not in _CHEAP | _MOVES]
    return Work(
        kind=kind,
        ops=tuple(node.op for node in nodes),
        window=math.prod(main.kernel) if "Conv" in main.node.op or kind == "pool" else 0,
        result=main.result,
        macs=macs * (kind != "depthwise"),
        idle_macs=macs * (_padding(main) - 1) if kind in ("conv", "grouped") else 0,
        depthwise_macs=macs * (kind == "depthwise"),
        activations=sum(stored(graph.tensors[name]) for name in sorted(read ^ written)),
        weights=sum(map(graph.weights, nodes)),
        pointwise=elements([node for node in others if node.op not in _SCATTERS | {"Concat"}]),
        scattered=elements([node for node in others if node.op in _SCATTERS]),
    )


def stored(tensor: Tensor) -> float:
    """Its elements, with some allowance for layouts that store channels in blocks."""
    shape = tensor.shape or ()
    if len(shape) < 4 or not tensor.size or shape[1] <= 4:
        return tensor.size
    return tensor.size * _filled(shape[1], (8, 16, 32))


def _kind(main: NodeView) -> str:
    op = main.node.op
    if op == "Conv" and main.node.macs:
        return "conv" if main.groups == 1 else "grouped" if main.shape(1)[1] > 1 else "depthwise"
    for kind, is_it in (
        ("product", op in ("Gemm", "MatMul")),
        ("pool", op.endswith("Pool") or op.startswith("Reduce")),
        ("pointwise", op in POINTWISE),
        ("view", op in SHUFFLES - {"Transpose"}),
    ):
        if is_it:
            return kind
    return op if op in _MOVES | {"Concat", "Transpose", "Softmax", "ConvTranspose"} else "other"


def _padding(conv: NodeView) -> float:
    outputs, inputs = conv.shape(1)[:2]
    if inputs * conv.groups <= 4:  # an image's pixels are packed side by side
        inputs *= conv.kernel[-1]
    return _filled(inputs, (8, 16, 32, 64)) * _filled(outputs, (8, 16, 32))


def _filled(channels: int, lanes: Sequence[int]) -> float:
    """How much rounding up adds, on average over the widths that the hardware might have."""
    return sum(math.ceil(channels / width) * width for width in lanes) / len(lanes) / channels
