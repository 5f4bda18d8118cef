"""A rewrite for YOLOv5's Focus layer, which stacks the four pixels of each 2x2 block."""

from typing import NamedTuple

import numpy as np

from dlasplit_spaces.graph.records import Node
from dlasplit_spaces.rewrites.patch import Patch, View


class _Subsampling(NamedTuple):
    """Every second row and column of `source` from `offset` on, as taken by `slices`."""

    source: str
    offset: tuple[int, int]
    slices: list[Node]


def focus(view: View, node: Node) -> Patch | None:
    """Fold a Focus layer into the Conv behind it, by doubling that Conv's kernel and stride."""
    if node.op != "Concat" or len(node.inputs) != 4 or view.layer(node).axis(default=1) != 1:
        return None
    conv = view.convolution(view.sole_reader(node.outputs[0]))
    picks = [pick for name in node.inputs if (pick := _subsampling(view, name))]
    sources, offsets = {pick.source for pick in picks}, {pick.offset for pick in picks}
    if not conv or len(sources) != 1 or len(offsets) != 4:
        return None
    if conv.groups != 1 or conv.window["dilations"] != (1, 1):
        return None
    filters, stacked, rows, columns = conv.weights.shape
    weights = np.zeros((filters, stacked // 4, 2 * rows, 2 * columns), conv.weights.dtype)
    for pick, part in zip(picks, np.split(conv.weights, 4, axis=1), strict=True):
        down, across = pick.offset
        weights[:, :, down::2, across::2] = part
    slices = {old.name: old for pick in picks for old in pick.slices}
    patch = Patch(view, [conv.node, node, *slices.values()])
    doubled = {key: [2 * size for size in conv.window[key]] for key in ("strides", "pads")}
    patch.conv(picks[0].source, weights, conv.bias, conv.node.outputs[0], **doubled)
    return patch


def _subsampling(view: View, tensor: str) -> _Subsampling | None:
    """Trace a tensor back through Slices that take every second row and column."""
    graph, result = view.graph, view.graph.tensors[tensor].shape or ()
    starts: dict[int, int] = {}
    chain = []
    while len(starts) < 2 and (node := graph.producer.get(tensor)) and node.op == "Slice":
        layer = view.layer(node)
        given = (
            layer.setting(name, index, 0)
            for name, index in (("starts", 1), ("axes", 3), ("steps", 4))
        )
        for start, axis, step in zip(*given, strict=False):
            if step != 2 or start not in (0, 1) or axis % 4 in starts:
                return None
            starts[int(axis) % 4] = int(start)
        chain.append(node)
        tensor = node.inputs[0]
    is_half = graph.tensors[tensor].shape == (*result[:2], *(2 * size for size in result[2:]))
    if not is_half or starts.keys() != {2, 3}:
        return None
    return _Subsampling(tensor, (starts[2], starts[3]), chain)
